"""Edits to the file's frame and its lists: freshness, incidents, accepted changes, scores."""

import re
from collections.abc import Iterable, Mapping

from twogate.analysis.baseline import ScoreReference
from twogate.analysis.history import Recorded
from twogate.documents.baselines import layout, rows
from twogate.documents.baselines.reading import BaselinesFile, parse_baselines
from twogate.documents.markdown import Edit
from twogate.documents.sheets import written
from twogate.documents.toml_blocks import toml_fences
from twogate.times import iso

_LAST_REFRESHED = re.compile(r"""(\s*["']?last_refreshed["']?\s*=\s*)(?:\s*+[^#\s])*+(.*)""")


def for_editing(text: str, name: str) -> BaselinesFile:
    """The file, checked throughout, with any section that was deleted put back empty."""
    file = parse_baselines(text if text.strip() else layout.template(), name)
    file.validate()
    document, end = file.document, len(file.document.lines)
    edits = []
    if not toml_fences(document):
        below = next((s.start for s in document.sections if s.level > 1), end)
        edits.append(Edit(below, below, [*layout.HEADER, ""]))
    for part in layout.PARTS:
        if (sections := file.sections(part)) and part.columns and not file.sheets(part):
            edits.append(Edit(sections[0].stop, sections[0].stop, [*part.table(), ""]))
    edits += [Edit(end, end, part.lines()) for part in layout.PARTS if not file.sections(part)]
    return BaselinesFile(document.edited(edits), name) if edits else file


def mark_refreshed(file: BaselinesFile, healthcheck: str, at: float) -> list[Edit]:
    listed = [row for row in file.rows(layout.FRESHNESS) if row["Healthcheck"] == healthcheck]
    edits = [edit for row in listed for edit in row.change(Refreshed=iso(at))]
    if not listed:
        edits.append(file.sheets(layout.FRESHNESS)[-1].insert((healthcheck, iso(at))))
    latest = f'"{iso(max({**file.refreshed, healthcheck: at}.values()))}"'
    fence = toml_fences(file.document)[0]
    for line in range(fence.start, fence.stop):
        if found := _LAST_REFRESHED.fullmatch(file.document.lines[line].rstrip("\r\n")):
            return [*edits, Edit(line, line + 1, [found[1] + latest + found[2]])]
    return [*edits, Edit(fence.stop - 1, fence.stop - 1, [f"last_refreshed = {latest}"])]


def store_score_references(
    file: BaselinesFile, healthcheck: str, references: Mapping[str, ScoreReference]
) -> list[Edit]:
    stored = file.score_references(healthcheck)
    listed = file.rows(layout.SCORE_REFERENCES)
    by_skill = {row["Skill"]: row for row in listed if row["Healthcheck"] == healthcheck}
    edits = []
    for skill, reference in references.items():
        cells = _score_cells(reference)
        if skill not in by_skill:
            sheet = file.sheets(layout.SCORE_REFERENCES)[-1]
            edits.append(sheet.insert((healthcheck, skill, *cells.values())))
        elif by_skill[skill]["Mark"] == _score_cells(stored[skill])["Mark"]:
            edits += by_skill[skill].change(**cells)
    return edits


def store_incidents(file: BaselinesFile, records: Iterable[Recorded]) -> list[Edit]:
    """Add rows, or change just those cells whose meaning has changed."""
    listed = {(record.id, record.subject): (row, record) for row, record in file.incidents}
    edits = []
    for record in records:
        cells = _incident_cells(record)
        if found := listed.get((record.id, record.subject)):
            before = _incident_cells(found[1])
            edits += found[0].change(**{k: text for k, text in cells.items() if text != before[k]})
        else:
            edits.append(file.sheets(layout.INCIDENTS)[-1].insert(list(cells.values())))
    return edits


def add_accepted(
    file: BaselinesFile, healthcheck: str, subject: str, since: float, reason: str
) -> list[Edit]:
    if any(
        (a.healthcheck, a.subject, a.end) == (healthcheck, subject, since) for a in file.accepted
    ):
        return []
    return [file.sheets(layout.ACCEPTED)[-1].insert((healthcheck, subject, iso(since), reason))]


def _score_cells(reference: ScoreReference) -> dict[str, str]:
    numbers = round(reference.mean, 3), round(reference.spread, 3), reference.scores
    _, mean, spread, scores, mark = rows.marked("score", numbers)
    cells = {"Mean": mean, "Spread": spread, "Scores": scores, "Until": iso(reference.until)}
    return {**cells, "Scorer": reference.scorer, "Mark": mark}


def _incident_cells(record: Recorded) -> dict[str, str]:
    values = (
        *(record.id, record.healthcheck, record.subject, record.kind, iso(record.start)),
        "" if record.end is None else iso(record.end),
        *("" if n is None else written(float(f"{n:.6g}")) for n in (record.peak, record.usual)),
        *(record.review, record.note),
    )
    return dict(zip(layout.INCIDENTS.columns, values, strict=True))
