"""The issue ledger on disk: an `ISS-NNN.md` for each incident, and `INDEX.md`."""

from twogate.analysis.issue import Issue
from twogate.documents.issues.files import (
    edit_issue,
    issue_paths,
    new_issue,
    parse_issue,
    read_issues,
)
from twogate.documents.issues.index import highest_listed, with_rows

__all__ = [
    "Issue",
    "edit_issue",
    "highest_listed",
    "issue_paths",
    "new_issue",
    "parse_issue",
    "read_issues",
    "with_rows",
]
