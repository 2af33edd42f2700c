"""`incident confirm` and `incident dismiss`: a person's word on an incident and on its issue."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from twogate.base.errors import InputError, did_you_mean
from twogate.base.markdown import Edit
from twogate.base.secrets import mask
from twogate.base.times import iso
from twogate.base.writing import Writer
from twogate.followup.incidents import dismissed_ids, renumbered, unused_ids
from twogate.followup.issue_plan import dismissal
from twogate.followup.issues import change_issue, issues_folder, with_incident_ids
from twogate.home.baselines import editing
from twogate.home.baselines.reading import BaselinesFile
from twogate.home.files import edit_baselines, read_home_files
from twogate.home.issues import read_issues
from twogate.home.locate import FLEET_HOME, Home
from twogate.home.targets import Target, named
from twogate.model.incident_rows import IncidentRow
from twogate.model.issue import Issue


def review_incident(
    home: Home, name: str, review: str, note: str, at: float, writer: Writer
) -> list[Issue]:
    """Marks an incident's rows, and returns the issues that were told of it.

    An issue is closed once all its incidents are dismissed.
    """
    for old, said in separate_incidents(home, writer).items():
        if _is_called(old, name):
            raise InputError(
                said, "Nothing was reviewed. Run this again with the id that you mean."
            )
    masked = mask(note)

    def plan(file: BaselinesFile) -> list[Edit]:
        its = _rows_called(name, [row for _, row in file.incidents])
        changed = [replace(row, review=review, note=masked or row.note) for row in its]
        return editing.store_incidents(file, changed)

    edit_baselines(home, writer, plan)
    rows = [row for _, row in read_home_files(home, writer).baselines.incidents]
    its, dismissed = _rows_called(name, rows), dismissed_ids(rows)
    said = f"{its[0].id} was {review}" + (f": {note}" if note else ".")
    changed = []
    healthchecks = dict.fromkeys(row.healthcheck for row in its)
    for memory in dict.fromkeys(_memory_of(home, each) for each in healthchecks):
        for issue in with_incident_ids(read_issues(issues_folder(memory)), rows):
            incidents = issue.names("incidents")
            if issue.is_open and its[0].id in incidents:
                fields = dismissal(incidents, at) if dismissed.issuperset(incidents) else {}
                changed.append(change_issue(memory, issue.id, writer, at, fields=fields, note=said))
    return changed


def record_held(
    target: Target, subject: str, review: str, note: str, at: float, writer: Writer
) -> list[IncidentRow]:
    """Adds a reviewed incident for each spell that a refresh holds, and that ended unrecorded."""
    from twogate.monitor.refresh import held_back

    spells = [each for each in held_back(target, subject, at, writer) if not each.incident]
    if not (target.home and (ended := [each for each in spells if each.end is not None])):
        problem = f"{target.name} holds no ended, unrecorded trouble of '{subject}'"
        raise InputError(problem, "`twogate refresh` names the command for each thing it holds.")
    rows: list[IncidentRow] = []

    def plan(file: BaselinesFile) -> list[Edit]:
        rows.clear()
        for held, name in zip(ended, unused_ids([row for _, row in file.incidents]), strict=False):
            kind = "spike" if held.peak > held.usual else "cliff"
            what = kind, held.start, held.end, held.peak, held.usual
            rows.append(IncidentRow(name, target.name, subject, *what, review, mask(note)))
        return editing.store_incidents(file, rows)

    edit_baselines(target.home, writer, plan)
    return rows


def separate_incidents(home: Home, writer: Writer) -> Mapping[str, str]:
    """Renumbers the incidents that a merge left under one id. Returns a sentence for each id."""
    said: dict[str, str] = {}

    def plan(file: BaselinesFile) -> list[Edit]:
        listed, known = file.recent_incidents, [row for _, row in file.incidents]
        names = renumbered([row for _, row in listed], known, file.check_limits.window_s)
        for row, name in reversed(names.items()):
            later = f"That of {row.subject} at {iso(row.start)} is now {name}."
            said[row.id] = f"{row.id} named more than one incident, as after a merge. {later}"
        kept = {row.issue for _, row in listed if row not in names}  # each clone had its ISS-001
        return [
            edit
            for line, row in listed
            if row in names
            for edit in line.change(ID=names[row], Issue="" if row.issue in kept else row.issue)
        ]

    if plan(read_home_files(home, writer).baselines):
        edit_baselines(home, writer, plan)
    return said


def _is_called(incident: str, name: str) -> bool:
    return incident.lower() in (name.lower(), f"inc-{name.zfill(3)}")


def _rows_called(name: str, rows: Sequence[IncidentRow]) -> list[IncidentRow]:
    if its := [row for row in rows if _is_called(row.id, name)]:
        return its
    remedy = did_you_mean(name, {row.id for row in rows}) or "`check --record` records them."
    raise InputError(f"there is no incident '{name}'", remedy)


def _memory_of(home: Home, healthcheck: str) -> Path:
    name, _, env = healthcheck.partition("@")
    if name in home.names():
        return named(home, name, env or "prod").memory
    return home.root.parent if home.root.match(str(FLEET_HOME)) else home.memory
