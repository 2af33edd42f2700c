"""Keeping the recorded incident rows in step with the tracker."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from math import inf, isnan

from twogate.followup.track import Tracked, key_of, track
from twogate.followup.trouble import Key, Trouble
from twogate.judge.recall import mechanism_of
from twogate.model.check_limits import CheckLimits
from twogate.model.incident_rows import IncidentRow
from twogate.model.report import Anomaly, Report


class RowBook:
    """Incident rows, to which the tracker's results are applied in order of time."""

    def __init__(self, rows: Sequence[IncidentRow] = (), at: float = inf) -> None:
        self.rows = {(row.id, row.healthcheck, row.subject): row for row in rows}
        self.latest = latest_rows(rows, at)
        self._ids = {row.id: row.id for row in rows}  # by the tracker's name for an incident
        self._new_ids = unused_ids(rows)

    def apply(self, tracked: Tracked, at: float) -> None:
        """Adds a row for each new trouble, and brings the others up to date."""
        for event in tracked.events:
            key, trouble = event.key, event.trouble
            if event.kind in ("opened", "joined") and event.finding:
                name = self._ids.get(trouble.incident) if event.kind == "joined" else None
                if name is None or (name, *key) in self.rows:
                    name = self._ids[trouble.incident] = next(self._new_ids)
                new = IncidentRow(name, *key, event.finding.kind, trouble.start, trouble.end)
                self._put(
                    _with_peak(replace(new, component=event.finding.component), event.finding)
                )
            elif event.kind in ("recovered", "dropped"):
                self._end(key, trouble.seen_at, at)
        for key, trouble in tracked.troubles.items():
            self._end(key, trouble.end, at)
        for incident in tracked.incidents:
            cause = incident.suspects[0].component if incident.confidence == "likely" else ""
            for finding in incident.findings:
                row = self.latest.get(key_of(finding))
                if row and (finding.end or inf) > row.start and (row.end or at) <= at:
                    if finding is incident.findings[0] and not (row.cause and row.mechanism):
                        row = replace(row, mechanism=mechanism_of(incident) or row.mechanism)
                    self._put(_with_peak(row if row.cause else replace(row, cause=cause), finding))

    def _end(self, key: Key, end: float | None, at: float) -> None:
        row = self.latest.get(key)
        if row and row.end != end and (row.end or at) <= at:  # else a later check has seen more
            self._put(replace(row, end=end and max(end, row.start, row.end or 0)))

    def _put(self, row: IncidentRow) -> None:
        self.rows[row.id, row.healthcheck, row.subject] = row
        self.latest[row.healthcheck, row.subject] = row


def rows_after(
    rows: Sequence[IncidentRow],
    reports: Sequence[Report],
    limits: CheckLimits,
    recorded_at: Mapping[str, float],
) -> list[IncidentRow]:
    """Returns the rows that are new or changed. `recorded_at` has each healthcheck's last check."""
    at, by_name = reports[0].at, {report.healthcheck: report for report in reports}
    known: dict[Key, Trouble] = {}
    for row in sorted(rows, key=lambda row: row.start):
        if (report := by_name.get(row.healthcheck)) and row.start <= at:
            last_look = recorded_at.get(row.healthcheck, inf)
            last_look = last_look if last_look <= at else at - report.window_s
            before = known.get((row.healthcheck, row.subject))
            repeats = before and row.start - before.seen_at <= limits.reopen_s
            known[row.healthcheck, row.subject] = Trouble(
                max(row.start, last_look) if row.end is None else min(row.end, at),
                row.start,
                row.id,
                felt=row.end is None or row.end > at,
                cleared=(row.end or inf)
                <= (at if report.is_fleet else last_look - limits.all_clear_s),
                previous_end=before.seen_at if before and repeats else 0,
                aspects=(row.kind,),
            )
    book = RowBook(rows, at)
    book.apply(track(known, reports, limits), at)
    stored = set(rows)
    return [row for row in book.rows.values() if row not in stored]


def latest_rows(rows: Iterable[IncidentRow], at: float) -> dict[Key, IncidentRow]:
    """Returns each subject's last row that had begun by `at`."""
    begun = sorted((row for row in rows if row.start <= at), key=lambda row: row.start)
    return {(row.healthcheck, row.subject): row for row in begun}


def dismissed_ids(rows: Sequence[IncidentRow]) -> set[str]:
    """Returns the incidents of which every row is dismissed."""
    return {row.id for row in rows} - {row.id for row in rows if row.review != "dismissed"}


def renumbered(
    rows: Sequence[IncidentRow], known: Sequence[IncidentRow], apart_s: float
) -> dict[IncidentRow, str]:
    """Returns an id that is not `known` for each row whose id an earlier incident has too.

    Two clones of a home number their incidents alike, so a merge brings such rows. They show by
    a subject that comes twice, or by a calm of more than `apart_s` between them.
    """
    by_id: dict[str, list[IncidentRow]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.start):
        by_id[row.id].append(row)
    new_ids, names = unused_ids(known), dict[IncidentRow, str]()
    for first, *others in by_id.values():
        name, until = first.id, first.end or inf
        starts = {(first.healthcheck, first.subject): first.start}
        for row in others:
            key = row.healthcheck, row.subject
            if row.start > until + apart_s or starts.get(key, row.start) != row.start:
                name, starts = next(new_ids), {}
            starts[key], until = row.start, max(until, row.end or inf)
            names |= {row: name} if name != row.id else {}
    return names


def unused_ids(rows: Sequence[IncidentRow]) -> Iterator[str]:
    numbers = (int(found[0]) for r in rows if (found := re.search(r"\d{1,9}$", r.id)))
    return (f"INC-{number:03}" for number in count(max(numbers, default=0) + 1))


def _with_peak(row: IncidentRow, finding: Anomaly) -> IncidentRow:
    sign = -1 if finding.side == "low" else 1
    if isnan(finding.value) or (row.peak is not None and sign * finding.value <= sign * row.peak):
        return row
    usual = finding.numbers.get("median", finding.numbers.get("threshold"))
    return replace(row, peak=finding.value, usual=usual)
