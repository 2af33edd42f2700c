"""Edits to the baselines, for `edit_baselines` to apply. Each changes only twogate's own cells."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import dropwhile

from twogate.base.markdown import Edit, table_row
from twogate.base.tables import written
from twogate.base.text import escape_markdown
from twogate.base.times import iso
from twogate.home.baselines import layout, rows
from twogate.home.baselines.learned import new_section
from twogate.home.baselines.reading import BaselinesFile, incident_key, read_summary
from twogate.model.baseline import Baseline, PageLimits, ScoreReference
from twogate.model.incident_rows import Exclusion, IncidentRow


def store_baselines(
    file: BaselinesFile, healthcheck: str, baselines: Mapping[str, Baseline]
) -> list[Edit]:
    summary, sheet = file.summary.get(healthcheck, {}), file.sheets(layout.SUMMARY)[-1]
    stored, details = file.baselines(healthcheck), file.details(healthcheck)
    edits, new_sections = [], []
    for subject, baseline in baselines.items():
        if baseline == stored.get(subject):
            continue
        _, low, median, high, mark = rows.summary_row(baseline)
        pattern = rows.pattern(baseline)
        if (row := summary.get(subject)) is None:
            edits.append(sheet.insert((healthcheck, subject, low, median, high, pattern, mark)))
        elif not read_summary(row)[2] and (row["Mark"], row["Pattern"]) != (mark, pattern):
            edits += row.change(Low=low, Median=median, High=high, Pattern=pattern, Mark=mark)
        if subject in details:
            edits += details[subject].store(baseline)
        else:
            new_sections += new_section(healthcheck, subject, baseline)
    learned = file.learned(healthcheck)
    end = len(learned.lines)
    return [*edits, learned.edit(end, end, new_sections)] if new_sections else edits


def drop_baselines(file: BaselinesFile, healthcheck: str, subjects: Iterable[str]) -> list[Edit]:
    """Remove the subjects' rows, except where a person wrote something beside them."""
    summary, details = file.summary.get(healthcheck, {}), file.details(healthcheck)
    edits = []
    for subject in subjects:
        if (row := summary.get(subject)) and not row.is_annotated:
            edits.append(file.document.edit(row.line, row.line + 1))
        if subject in details:
            edits += details[subject].drop()
    return edits


def drop_pins(file: BaselinesFile, healthcheck: str, subject: str, hour: int | None) -> list[Edit]:
    """Remove the pinned rows, or that of one hour, so that a refresh writes them anew."""
    file.baselines(healthcheck)  # raises for a faulty row
    row, detail = file.summary[healthcheck][subject], file.details(healthcheck).get(subject)
    whole_day = hour is None and read_summary(row)[2]
    edits = [file.document.edit(row.line, row.line + 1)] if whole_day else []
    return edits + (detail.drop_pins(hour) if detail else [])


def mark_refreshed(file: BaselinesFile, healthchecks: Iterable[str], at: float) -> list[Edit]:
    """Set these healthchecks' dates, and the file's own. Call it once in an edit, with all."""
    names = dict.fromkeys(healthchecks, at)
    if not names:
        return []
    listed = [row for row in file.rows(layout.FRESHNESS) if row["Healthcheck"] in names]
    edits = [edit for row in listed for edit in row.change(Refreshed=iso(at))]
    sheet = file.sheets(layout.FRESHNESS)[-1]
    edits += [sheet.insert((name, iso(at))) for name in names if name not in file.refreshed]
    latest = iso(max((file.refreshed | names).values()))
    return [*edits, set_in_header(file, "last_refreshed", f'"{latest}"')]


def set_in_header(file: BaselinesFile, key: str, value: str) -> Edit:
    """Set a key of the toml block. A comment after the old value stays."""
    setting = re.compile(rf"""(\s*["']?{key}["']?\s*=\s*)(?:\s*+[^#\s])*+(.*)""")
    for fence in file.header_fences:
        for line, text in enumerate(file.document.bare(fence.start, fence.stop), fence.start):
            if found := setting.fullmatch(text):
                return file.document.edit(line, line + 1, [found[1] + value + found[2]])
    end = file.header_fences[0].stop - 1
    return file.document.edit(end, end, [f"{key} = {value}"])


def store_score_references(
    file: BaselinesFile, healthcheck: str, references: Mapping[str, ScoreReference]
) -> list[Edit]:
    stored, part = file.score_rows(healthcheck), layout.SCORE_REFERENCES
    edits, new_rows = [], []
    for skill, reference in references.items():
        cells = _score_cells(reference)
        if skill not in stored:
            new_rows.append((healthcheck, skill, *cells.values()))
        elif stored[skill][0]["Mark"] == _score_cells(stored[skill][1])["Mark"]:
            edits += stored[skill][0].change(**cells)
    return edits + _inserted(file, part, new_rows)


def store_page_limits(file: BaselinesFile, limits: Mapping[str, PageLimits]) -> list[Edit]:
    """Write each healthcheck's row, unless it is pinned. The first brings its section."""
    edits, new_rows = [], []
    for healthcheck, own in limits.items():
        if (row := file.page_rows.get(healthcheck)) is None:
            new_rows.append((healthcheck, *rows.page_cells(own).values()))
        elif not file.has_pinned_page_limits(healthcheck):
            edits += row.change(**rows.page_cells(own))
    return edits + _inserted(file, layout.PAGING, new_rows)


def _inserted(
    file: BaselinesFile, part: layout.Part, new_rows: Sequence[Sequence[str]]
) -> list[Edit]:
    if sheets := file.sheets(part):
        return [sheets[-1].insert(cells) for cells in new_rows]
    return [added_part(file, part, new_rows)] if new_rows else []


def added_part(file: BaselinesFile, part: layout.Part, cells: Iterable[Iterable[str]] = ()) -> Edit:
    """Put a section in its usual place among those that the file has."""
    later = dropwhile(lambda other: other.title != part.title, layout.PARTS)
    starts = (section.start for other in later for section in file.sections(other))
    at = file.document.end_of_text(next(starts, len(file.document.lines)))
    return file.document.edit(
        at, at, [*part.lines(), *(table_row(map(escape_markdown, row)) for row in cells)]
    )


def widen_incidents(file: BaselinesFile) -> list[Edit]:
    """Add the columns that the table of incidents lacks, if an earlier release wrote it."""
    return [edit for sheet in file.sheets(layout.INCIDENTS) for edit in sheet.widened()]


def store_incidents(file: BaselinesFile, records: Iterable[IncidentRow]) -> list[Edit]:
    """Add rows, or change just those cells whose meaning has changed."""
    listed, sheet = file.incident_rows(), file.sheets(layout.INCIDENTS)[-1]
    edits = []
    for record in records:
        cells = _incident_cells(record)
        if found := listed.get(incident_key(record)):
            before = _incident_cells(found[1])
            edits += found[0].change(**{k: text for k, text in cells.items() if text != before[k]})
        else:
            edits.append(sheet.insert(list(cells.values())))
    return edits


def add_accepted(
    file: BaselinesFile, healthcheck: str, subject: str, since: float, reason: str
) -> list[Edit]:
    """Add the row. One that a refresh wrote for that moment becomes the person's own."""
    for row, change in zip(file.rows(layout.ACCEPTED), file.accepted, strict=True):
        if (change.healthcheck, change.subject, change.end) == (healthcheck, subject, since):
            return row.change(Reason=reason) if change.automatic else []
    return [file.sheets(layout.ACCEPTED)[-1].insert((healthcheck, subject, iso(since), reason))]


def drop_accepted(file: BaselinesFile, unwanted: Callable[[Exclusion], bool]) -> list[Edit]:
    pairs = zip(file.rows(layout.ACCEPTED), file.accepted, strict=True)
    return [file.document.edit(row.line, row.line + 1) for row, each in pairs if unwanted(each)]


def _score_cells(reference: ScoreReference) -> dict[str, str]:
    numbers = round(reference.mean, 3), round(reference.spread, 3), reference.scores
    _, mean, spread, scores, mark = rows.marked("score", numbers)
    cells = {"Mean": mean, "Spread": spread, "Scores": scores, "Until": iso(reference.until)}
    return {**cells, "Scorer": reference.scorer, "Mark": mark}


def _incident_cells(record: IncidentRow) -> dict[str, str]:
    values = (
        *(record.id, record.healthcheck, record.subject, record.kind, iso(record.start)),
        "" if record.end is None else iso(record.end),
        *("" if n is None else written(float(f"{n:.6g}")) for n in (record.peak, record.usual)),
        *(record.review, record.note, record.component, record.cause, record.issue),
        record.mechanism,
    )
    return dict(zip(layout.INCIDENTS.columns + layout.INCIDENTS.optional, values, strict=True))
