"""Keeping `baselines.md` whole, current and short. Each step gives the edits that it still needs.

Rows are always written to their new file before they leave `baselines.md`, and there they count
for as long as they stand. So a step that is killed half-way loses nothing, and is done again.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf

from twogate.base.markdown import Edit
from twogate.base.tables import Row
from twogate.base.times import DAY
from twogate.home.baselines import layout, rows
from twogate.home.baselines.editing import added_part, set_in_header, widen_incidents
from twogate.home.baselines.learned import Detail, details_in
from twogate.home.baselines.reading import BaselinesFile, archive_sheets, archived, incident_key
from twogate.model.check_limits import CheckLimits
from twogate.model.skill_limits import SkillLimits

_RECENT_S = 14 * DAY
_SETTLED_S = DAY  # an incident that ended this recently stays, however many there are
_MOST_ENDED_ROWS = 15


def completed(file: BaselinesFile) -> list[Edit]:
    """Put back, empty, what a person deleted and an edit may need."""
    document, edits = file.document, []
    if not file.header_fences:
        below = next((s.start for s in document.sections if s.level > 1), len(document.lines))
        edits.append(document.edit(below, below, [*layout.HEADER, ""]))
    for part in layout.PARTS:
        sections = file.sections(part)
        if sections and not file.sheets(part):
            end = document.end_of_text(sections[0].stop)
            edits.append(document.edit(end, end, part.table()))
    optional = (*layout.FLEET_PARTS, layout.PAGING)
    missing = [p for p in layout.PARTS if p not in optional and not file.sections(p)]
    return edits + [added_part(file, part) for part in missing]


def migrated(file: BaselinesFile) -> list[Edit]:
    """To the present format. Copied defaults go, and the learned detail of format 1 moves out,
    with its pins and notes, byte for byte."""
    if not file.is_outdated:
        return []
    edits = [set_in_header(file, "format", str(layout.FORMAT))]
    copied = (row for row in _copied_defaults(file) if not row.is_annotated)
    edits += [file.document.edit(row.line, row.line + 1) for row in copied]
    edits += widen_incidents(file)
    for healthcheck, details in file.inline.items():
        file.baselines(healthcheck)  # a faulty row is reported where the person wrote it
        learned = file.learned(healthcheck)
        copies = details_in(learned).get(healthcheck, {})
        end = learned.end_of_text(len(learned.lines))
        for subject, detail in details.items():
            edits.append(file.document.edit(detail.lines.start, detail.lines.stop))
            if copy := copies.get(subject):
                stop = learned.end_of_text(copy.lines.stop)
                edits.append(learned.edit(copy.lines.start, stop, _with_meanings(detail)))
            else:
                edits.append(learned.edit(end, end, ["", *_with_meanings(detail)]))
    return edits


def archived_incidents(file: BaselinesFile) -> list[Edit]:
    """Move out the incidents that ended long ago, and the oldest of too many."""
    if not (old := _old_rows(file)):
        return []
    archive = file.archive()
    keys = {incident_key(record) for row, record in file.recent_incidents if row.line in old}
    edits = [
        archive.edit(row.line, row.line + 1)
        for row, record in archived(archive)
        if incident_key(record) in keys
    ]
    last = next((sheet.table for sheet in reversed(archive_sheets(archive))), None)
    header, end = (last.header, last.stop) if last else ((), len(archive.lines))
    for line, row in sorted(old.items()):
        table, lines = row.sheet.table, file.document.bare(line, line + 1)
        if table.header != header:  # a person's own columns go along
            header, lines = (
                table.header,
                ["", *file.document.bare(table.start, table.start + 2), *lines],
            )
        edits += [archive.edit(end, end, lines), file.document.edit(line, line + 1)]
    return edits


def fitted(file: BaselinesFile, has_fleet: bool) -> list[Edit]:
    """Add the sections for skills or, in a home of services, remove the unedited ones."""
    if has_fleet:
        return [added_part(file, part) for part in layout.FLEET_PARTS if not file.sections(part)]
    return [
        file.document.edit(section.start, section.stop)
        for part in layout.FLEET_PARTS
        for section in file.sections(part)
        if _words(file.document.bare(section.start, section.stop)) == _words(part.lines())
    ]


def _old_rows(file: BaselinesFile) -> dict[int, Row]:
    """By line. An incident's rows move together, once the last has ended."""
    ends: dict[str, float] = defaultdict(float)
    listed: dict[str, list[Row]] = defaultdict(list)
    now = file.last_refreshed or 0
    for row, record in file.recent_incidents:
        ends[record.id] = max(ends[record.id], inf if record.end is None else record.end)
        listed[record.id].append(row)
        now = max(now, record.end or record.start)
    old, count = dict[int, Row](), 0
    for name in sorted((name for name in ends if ends[name] < inf), key=lambda name: -ends[name]):
        count += len(listed[name])
        if now - ends[name] > (_RECENT_S if count <= _MOST_ENDED_ROWS else _SETTLED_S):
            old |= {row.line: row for row in listed[name]}
    return old


def _with_meanings(detail: Detail) -> list[str]:
    document, start = detail.document, detail.lines.start
    lines = document.bare(start, document.end_of_text(detail.lines.stop))
    for _, sheet in reversed(detail.sheets()):
        for edit in sheet.widened(rows.meaning):
            lines[edit.start - start : edit.stop - start] = edit.lines
    return lines


def _copied_defaults(file: BaselinesFile) -> Iterator[Row]:
    """The rows of settings and prices that an earlier release wrote, and nobody has edited."""
    defaults = {
        row[0]: row for limits in (CheckLimits, SkillLimits) for row in layout.setting_rows(limits)
    }
    for row in file.rows(layout.SETTINGS) + file.rows(layout.SKILL_SETTINGS):
        _, value, meaning = defaults.get(row["Setting"], ("", None, ""))
        if row["Value"] == value and meaning.startswith(row["Meaning"]):
            yield row
    yield from (row for row in file.rows(layout.PRICES) if file.is_copied_price(row))


def _words(lines: Sequence[str]) -> list[str]:
    """The same for the same words and numbers, however a formatter has laid them out."""
    return re.findall(r"[^\W_]+", " ".join(lines))
