"""The lines of `baselines.md` that a person may have meant as rules, but that no table holds."""

import re
from collections.abc import Iterator

from twogate.base.markdown import Document, Section, prose_with_number, says_retired, table_row
from twogate.home.baselines import layout

IN_SETTINGS = "Write it as a row of the table under '## Settings'."
_OUR_TITLES = {part.title.lower() for part in layout.PARTS}
# Stored homes keep the paragraphs that their release wrote. These are the ones with a number.
_RELEASED = """
A breach opens both gates, whatever the baseline says. Write `> 600`, `> 600 for 15m` or,
for a skill, `consecutive_failures >= 2`. Names may be globs.
A breach is a finding, whatever the baseline says. Write `> 600`, `> 600 for 15m` or,
for a skill, `consecutive_failures >= 2` or the budget `daily_cost_usd > 5`. Names may be globs.
US dollars for a million tokens, for runs that report no cost. Model is a glob, and your own
rows are tried first. An empty cache cell means 0.1 (read) or 1.25 (write) times Input.
Set Review to `confirmed`, which keeps the incident out of the
baseline, or to `dismissed`, which mutes similar noise for 30 days. Older: `incident-archive.md`.
"""


def title_of(section: Section) -> str:
    return section.title.strip("*_: ").lower()


def unread_notes(document: Document, header_lines: set[int]) -> Iterator[str]:
    """A note for each line with a number that stands beside one of twogate's tables, not in it."""
    ours = _words(" ".join([_RELEASED, *(part.about for part in layout.PARTS)]))
    skipped = header_lines.union(*document.comments)
    part: layout.Part | None = None
    for section in document.sections:
        if section.level <= 2:
            part = _part_under(section)
        if part is None:
            continue
        applied = section.tables if title_of(section) in _OUR_TITLES else []
        applied = [*applied, *(table for table in section.tables if "mark" in table.header)]
        rows = {line for table in applied for line in range(table.start, table.stop)}
        for line in range(section.start + bool(section.level), section.stop):
            text = "" if line in rows or line in skipped else document.lines[line]
            if text and prose_with_number(text) and _words(text) not in ours:
                yield (
                    f"{document.where(line)}: this line is not applied. Write it under "
                    f"'## {part.title}' as a row: {table_row(part.columns)}. "
                    "If it is a remark, start it with >."
                )


def refuse_misplaced_tables(document: Document) -> None:
    """Raise InputError for a table under a renamed heading, where its rows would not apply."""
    for section in document.sections:
        for table in section.tables:
            parts = [p for p in layout.PARTS if set(map(str.lower, p.columns)) <= set(table.header)]
            parts = parts or [layout.THRESHOLDS] * ("actionable when" in table.header)
            if parts and title_of(section) not in (part.title.lower() for part in parts):
                remedy = f"Put it right under the heading '## {parts[0].title}'."
                raise document.error(table.start, "this table is misplaced", remedy)


def _part_under(section: Section) -> layout.Part | None:
    """The part that a heading names, as `My thresholds` does. The file's top holds settings."""
    title = title_of(section)
    if section.level < 2 or says_retired(title, of_a_group=True):
        return layout.SETTINGS if section.level < 2 and title in ("", "baselines") else None
    named = [part for part in layout.PARTS if part.title.lower() == title]
    named += [part for part in layout.PARTS if part.title.lower().split()[-1] in title.split()]
    return next(iter(named), None)


def _words(text: str) -> str:
    """The text as any formatter would leave it: without escapes, code marks or line breaks."""
    return " ".join(re.sub(r"[`\\]", "", text).split())
