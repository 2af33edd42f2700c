"""Keeping the issue ledger and the daily log.

An issue's file is the truth and is written first. The index is brought into line with the files
on every run, so a run that was killed between the two is put right by the next.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from twogate.base.errors import InputError, did_you_mean
from twogate.base.reading import read_text, shown
from twogate.base.text import FieldValue
from twogate.base.times import iso, iso_date
from twogate.base.writing import Writer
from twogate.followup.incidents import dismissed_ids, latest_rows
from twogate.followup.issue_plan import (
    IssueEdit,
    IssuePlan,
    holders,
    plan_ledger,
)
from twogate.followup.issue_subjects import IssueCheck, IssueOwner
from twogate.followup.last_report import findings_hash
from twogate.home import daily_log
from twogate.home.issue_index import highest_listed, with_rows
from twogate.home.issues import (
    edit_issue,
    issue_paths,
    lost_fields_notes,
    new_issue,
    parse_issue,
    read_issues,
)
from twogate.home.targets import Target
from twogate.model.incident_rows import IncidentRow
from twogate.model.issue import STATUSES, Issue
from twogate.model.report import Report
from twogate.monitor.chat_report import chat_headline
from twogate.monitor.check import Checked


@dataclass(frozen=True)
class LedgerResult:
    """Each tuple holds ids, such as ISS-007."""

    filed: tuple[str, ...] = ()
    resolved: tuple[str, ...] = ()
    open: tuple[str, ...] = ()  # whoever filed them, but not another healthcheck's
    by_subject: Mapping[str, str] = field(default_factory=dict)  # the issue of each finding
    noted: tuple[str, ...] = ()
    tracker_missing: bool = False  # an aeon repository with no INDEX.md, where none is filed
    warnings: tuple[str, ...] = ()  # in words: why nothing was filed, or perhaps a second copy


def record_issues(
    results: Sequence[Checked],
    writer: Writer,
    rows: Sequence[IncidentRow] = (),
    log_repeats: bool = True,
) -> list[LedgerResult]:
    """Files, notes and resolves what the reports call for, then says so in the daily log.

    The targets share one memory folder. `rows` are the incident rows, with these checks in them.
    Without `log_repeats`, a check that found the same as the last is logged only once a day.
    """
    memory = results[0].target.memory
    folder = issues_folder(memory)
    if any(is_aeon(each.target) for each in results) and not (folder / "INDEX.md").is_file():
        why = (
            f"no issue was filed, since {shown(folder / 'INDEX.md')} is missing. Create it, empty."
        )
        ledgers = [
            replace(ledger, tracker_missing=True, warnings=(why,) if each.report.findings else ())
            for each, ledger in zip(results, read_ledgers(results), strict=True)
        ]
    else:
        with writer.lock(folder):
            ledgers = _record(folder, results, rows, writer)
    _log(memory, results, ledgers, writer, log_repeats)
    return ledgers


def read_ledgers(results: Sequence[Checked]) -> list[LedgerResult]:
    """Returns the ledger of one memory folder as it stands, for a run that records nothing."""
    ledger = _Ledger(issues_folder(results[0].target.memory))
    return [ledger.result(checked) for checked in results]


def with_incident_ids(issues: Sequence[Issue], rows: Sequence[IncidentRow]) -> list[Issue]:
    """Returns the issues, with `incidents` for those of ours that format 1 filed without it.

    `check --record` writes it into their files, once.
    """
    ids: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        ids[row.issue][row.id] = None
    return [
        issue.with_fields({"incidents": list(ids[issue.id])})
        if ids[issue.id] and issue.text("title_mark") and "incidents" not in issue.fields
        else issue
        for issue in issues
    ]


def is_aeon(target: Target) -> bool:
    return target.healthcheck.source_type == "aeon"


def keeper_of(target: Target) -> IssueOwner:
    if is_aeon(target):  # it has a ledger to itself, and its repair skill looks for this detector
        return IssueOwner("skill-health")
    if target.is_path and target.fleet_root and target.memory == target.fleet_root / "memory":
        # This ledger travels with the folder, which a clone may rename. The log keeps its name.
        return IssueOwner("twogate", target.aliases[0])
    return IssueOwner("twogate", target.name)


def issues_folder(memory: Path) -> Path:
    return memory / "issues"


def change_issue(
    memory: Path,
    name: str,
    writer: Writer,
    at: float,
    *,
    status: str = "",
    fields: Mapping[str, FieldValue] | None = None,
    note: str = "",
    attachment: str = "",
) -> Issue:
    """Changes one open issue, such as ISS-007, together with its row in the index.

    `note` is plain text, and `attachment` Markdown that the caller has made safe. Closing sets
    `resolved_at`. An issue that is closed already is returned as it is.
    """
    if status and status not in STATUSES:
        raise InputError(f"an issue cannot be '{status}'", did_you_mean(status, STATUSES))
    changes = {**({"status": status} if status else {}), **(fields or {})}
    if status in ("resolved", "wontfix"):
        changes.setdefault("resolved_at", iso(at))
    folder = issues_folder(memory)
    with writer.lock(folder):
        paths = issue_paths(folder)
        if name not in paths:
            raise InputError(f"there is no {name}", did_you_mean(name, paths), shown(folder))
        _read_index(folder)
        issue = _edit(paths[name], name, writer, at, changes, [note] if note else [], attachment)
        if (folder / "INDEX.md").exists():
            _list(folder, [issue], writer)
    return issue


class _Ledger:
    """A folder's issues, read once, with the changes of this run that are still to be written."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.paths = folder, issue_paths(folder)
        self.issues: dict[str, Issue] = {}
        self.filed: dict[str, str] = {}  # the text of each new issue
        self.edits: dict[str, IssueEdit] = {}  # one for each issue, from all its healthchecks
        self._about: dict[str, set[str]] = defaultdict(set)  # ids, by healthcheck and by incident
        for issue in read_issues(folder):
            self._keep(issue)

    def known_to(self, owner: IssueOwner, incidents: Sequence[str] = ()) -> list[Issue]:
        ids = set().union(*(self._about[key] for key in ("", owner.healthcheck, *incidents)))
        issues = (self.issues[name].seen_from(owner.healthcheck) for name in ids)
        return sorted(issues, key=lambda issue: issue.number)

    def file(self, name: str, text: str) -> None:
        self.filed[name] = text
        self._keep(parse_issue(text, name))

    def change(self, change: IssueEdit, healthcheck: str) -> None:
        issue, fields, notes = change.issue, change.fields, change.notes
        if healthcheck != issue.healthcheck:
            fields = issue.renamed(fields, healthcheck, issue.healthcheck)
            notes = [f"{healthcheck}: {note}" for note in notes]
        edit = self.edits.setdefault(issue.id, IssueEdit(self.issues[issue.id]))
        edit.set(**fields)
        edit.notes += notes
        self._keep(edit.issue)

    def write(self, writer: Writer, at: float) -> None:
        stored = {name: edit for name, edit in self.edits.items() if name not in self.filed}
        for name, edit in stored.items():  # tried first: a damaged file stops the work untouched
            _edit(self.paths[name], name, Writer(dry_run=True), at, edit.fields, edit.notes)
        for name, text in self.filed.items():
            if joined := self.edits.get(name):
                text = edit_issue(text, name, at, joined.fields, joined.notes)
            writer.write(self.folder / f"{name}.md", text)
            self._keep(parse_issue(text, name))
        for name, edit in stored.items():
            self._keep(_edit(self.paths[name], name, writer, at, edit.fields, edit.notes))

    def owned_by(self, owners: Iterable[IssueOwner]) -> list[Issue]:
        ids = {
            i
            for owner in owners
            for i in self._about[owner.healthcheck]
            if owner.owns(self.issues[i])
        }
        return sorted((self.issues[name] for name in ids), key=lambda issue: issue.number)

    def result(self, checked: Checked) -> LedgerResult:
        owner = keeper_of(checked.target)
        issues = self.known_to(owner)
        still_open = tuple(issue.id for issue in issues if issue.is_open and owner.sees(issue))
        return LedgerResult(open=still_open, by_subject=holders(issues, checked.report, owner))

    def _keep(self, issue: Issue) -> None:
        self.issues[issue.id] = issue
        for key in (*issue.healthchecks, *issue.names("incidents")):
            self._about[key].add(issue.id)


def _record(
    folder: Path, results: Sequence[Checked], rows: Sequence[IncidentRow], writer: Writer
) -> list[LedgerResult]:
    ledger, dismissed = _Ledger(folder), dismissed_ids(rows)
    latest: dict[str, dict[str, IncidentRow]] = defaultdict(dict)
    for (healthcheck, subject), row in latest_rows(rows, results[0].report.at).items():
        latest[healthcheck][subject] = row
    highest = max(
        [highest_listed(_read_index(folder)), *(i.number for i in ledger.issues.values())]
    )
    stored, plans = [issue for issue in ledger.issues.values() if issue.is_open], {}
    for old, new in zip(stored, with_incident_ids(stored, rows), strict=True):
        if new is not old:
            ledger.change(IssueEdit(old, {"incidents": new.fields["incidents"]}), old.healthcheck)
    for index, checked in sorted(enumerate(results), key=lambda item: _follows(item[1].report)):
        report, owner = checked.report, keeper_of(checked.target)
        own_rows = latest[report.healthcheck]
        blamed = {(row.id, row.cause) for row in checked.incident_rows}
        check = IssueCheck(report, owner, checked.rules.check, own_rows, dismissed, blamed)
        known = ledger.known_to(owner, check.incidents_of(report.findings))
        plan = plans[index] = plan_ledger(known, check, highest + len(ledger.filed))
        for filing in plan.filings:
            ledger.file(filing.id, new_issue(filing.fields, filing.summary, filing.evidence))
        for change in plan.changes:
            ledger.change(change, owner.healthcheck)
    ledger.write(writer, results[0].report.at)
    if ours := ledger.owned_by(keeper_of(checked.target) for checked in results):
        _list(folder, ours, writer)
    lost = lost_fields_notes(folder, ledger.issues.values())
    return [_outcome(ledger.result(each), plans[n], lost) for n, each in enumerate(results)]


def _follows(report: Report) -> bool:
    """Whether another healthcheck leads one of its incidents, and so should file the issue."""
    return any(i.healthchecks[:1] not in ((), (report.healthcheck,)) for i in report.incidents)


def _outcome(result: LedgerResult, plan: IssuePlan, lost: Sequence[str]) -> LedgerResult:
    noted = [change for change in plan.changes if change.notes]
    return replace(
        result,
        filed=tuple(filing.id for filing in plan.filings),
        resolved=tuple(c.issue.id for c in noted if c.fields.get("status") == "resolved"),
        noted=tuple(c.issue.id for c in noted if c.fields.get("status") != "resolved"),
        warnings=tuple(lost) if plan.filings else (),
    )


def _log(
    memory: Path,
    results: Sequence[Checked],
    ledgers: Sequence[LedgerResult],
    writer: Writer,
    repeats: bool,
) -> None:
    at = results[0].report.at
    blocks = [*map(_log_fields, results, ledgers)]
    earlier = daily_log.last_blocks(memory, at, blocks, ("view", "healthcheck"))
    for checked, result, fields, last in zip(results, ledgers, blocks, earlier, strict=True):
        same = all(last.get(key) == fields[key] for key in ("verdict", "findings"))
        markers = {
            "SKILL_HEALTH_OK": checked.report.verdict == "healthy",
            "SKILL_HEALTH_NOOP": same and not (result.filed or result.resolved or result.noted),
            "SKILL_HEALTH_ISSUE_TRACKER_MISSING": result.tracker_missing,
        }
        raised = [marker for marker, applies in markers.items() if applies]
        is_repeat = markers["SKILL_HEALTH_NOOP"] and last.get("at", "")[:10] == iso_date(at)
        if repeats or not is_repeat:
            daily_log.append_block(memory, at, fields, raised, writer)


def _log_fields(checked: Checked, result: LedgerResult) -> dict[str, str]:
    report, healthcheck = checked.report, keeper_of(checked.target).healthcheck
    return {
        "view": f"health of {report.only_skill}" if report.only_skill else "health",
        **({"healthcheck": healthcheck} if healthcheck else {}),
        "at": iso(report.at),
        "verdict": chat_headline(report),
        "findings": f"{len(report.findings)} (set {findings_hash(report)[:12]})",
        "filed": ", ".join(result.filed) or "none",
        "resolved": ", ".join(result.resolved) or "none",
        "open": str(len(result.open)),
        "systemic": "; ".join(i.title for i in report.incidents if i.systemic) or "none",
    }


def _read_index(folder: Path) -> str:
    """Returns the index's text. Call it before any write, since a damaged index is an error."""
    path = folder / "INDEX.md"
    return with_rows(read_text(path), shown(path), ()) if path.exists() else ""


def _list(folder: Path, issues: Sequence[Issue], writer: Writer) -> None:
    path = folder / "INDEX.md"
    writer.update(path, lambda text: with_rows(text, shown(path), issues))


def _edit(
    path: Path,
    name: str,
    writer: Writer,
    at: float,
    fields: Mapping[str, FieldValue],
    notes: Sequence[str],
    attachment: str = "",
) -> Issue:
    latest = ""

    def edit(text: str) -> str:
        nonlocal latest
        is_open = parse_issue(text, name).is_open  # a person may have closed it just now
        latest = edit_issue(text, shown(path), at, fields, notes, attachment) if is_open else text
        return latest

    writer.update(path, edit)
    return parse_issue(latest, name)
