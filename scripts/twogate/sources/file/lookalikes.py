"""Files that people take for a table of metrics, and what to do with each instead."""

import re

from twogate.base.errors import InputError

# A sign in the start of the file, what such a file is, and the remedy.
_LOOKALIKES = (
    (
        r"\ALinux \S+ .*\(\d+ CPU\)",
        "the text that `sar` prints, whose rows have no dates",
        "Export it with `sadf -d FILE -- -u > cpu.csv`, and check that.",
    ),
    (
        r'"(?:workflow_runs|workflowName|databaseId|run_attempt)"\s*:',
        "a saved list of GitHub Actions runs",
        "Let twogate read them from GitHub: `twogate add NAME github:OWNER/REPO`.",
    ),
    (
        r"(?m)(?:^.{0,40}?\d\d:\d\d[^\n,;\t]{0,80}[A-Za-z]{2} +[A-Za-z]{2}.*\n(?:.*\n){0,3}?){3}",
        "a text log",
        "To watch a job, run it as `twogate record NAME -- COMMAND`. To use a service's log as "
        "evidence, give it to `twogate add` or `explain` with --logs.",
    ),
)


def explained(error: InputError, start: str) -> InputError:
    """The refusal of a file that holds no table, reworded if its `start` shows what it is."""
    for sign, what, remedy in _LOOKALIKES:
        if re.search(sign, start[:4000]):
            return InputError(
                f"this looks like {what}, not a table of metrics", remedy, error.where
            )
    return error
