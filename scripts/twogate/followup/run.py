"""What `--record` and `--notify` add to a check."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from twogate.base.errors import InputError
from twogate.base.markdown import Edit
from twogate.base.reading import shown
from twogate.base.secrets import mask
from twogate.base.text import number
from twogate.base.times import DAY
from twogate.base.writing import UnwritableError, Writer
from twogate.followup import last_report
from twogate.followup.incidents import latest_rows, rows_after
from twogate.followup.issues import LedgerResult, record_issues
from twogate.followup.notify import NotifyResult, Unsaved, limits_of, notify, saw_source, scope_of
from twogate.followup.proposals import Proposal, proposals
from twogate.followup.review import separate_incidents
from twogate.home import chronic, chronic_fields
from twogate.home.baselines import editing
from twogate.home.baselines.reading import BaselinesFile
from twogate.home.files import edit_baselines, edit_chronic, read_home_files
from twogate.home.locate import FLEET_HOME, Home
from twogate.home.run_log import append_runs, append_schedule
from twogate.home.stored_json import stored_text
from twogate.home.targets import Target
from twogate.judge.fleet.quality import next_references
from twogate.judge.recall import mechanism_of
from twogate.model.incident_rows import IncidentRow
from twogate.model.report import Report, all_incidents
from twogate.model.runs import Fleet
from twogate.monitor.check import Checked

_FURTHEST_BACK_S = 7 * DAY  # the longest gap between two checks that the second covers


@dataclass
class FollowedUp:
    checked: Checked  # a fault in recording or sending has become its report's error
    issues: LedgerResult | None = None  # None if nothing was recorded

    @property
    def report(self) -> Report:
        return self.checked.report


def _services(targets: Sequence[Target]) -> list[Target]:
    """Returns those whose last check is remembered. A fleet is read whole, so it misses nothing."""
    return [target for target in targets if not target.is_fleet]


def last_checked(
    targets: Sequence[Target], at: float, recording: bool, notifying: bool
) -> dict[str, float]:
    """Returns, by name, the time since which each service's trouble may have gone unseen."""
    services = _services(targets)
    kept = {memory: remembered(memory) for memory in {target.memory for target in services}}
    since = {}
    for target in services:
        if last := kept[target.memory].get(scope_of(target)):
            recorded_at = last.recorded_at or last.notified_at
            times = filter(None, (recording and recorded_at, notifying and last.notified_at))
            since[target.name] = max(min(times, default=at), at - _FURTHEST_BACK_S)
    return since


def record_and_notify(
    results: Sequence[Checked],
    writer: Writer,
    recording: bool,
    notifying: bool,
    say: Callable[[str], None],
    unsaved: Unsaved | None = None,
) -> list[FollowedUp]:
    """Records and tells the results of one command, so that one fault is one id, issue and message.

    A fault in recording never keeps the news in. `unsaved` is given by a watch that keeps checking.
    """
    done = [FollowedUp(checked) for checked in results]
    for together in _by_memory(done):
        judged = [each for each in together if saw_source(each.checked) or not each.report.error]
        fault = None
        try:
            if recording and judged:
                _record(judged, writer, say, unsaved is not None)
        except UnwritableError as error:
            fault = error  # it is not told, since that could not be remembered either
        except InputError as error:
            _fail(judged, error)
        try:
            checks, ledgers = [e.checked for e in together], [e.issues for e in together]
            told = notify(checks, ledgers, writer, unsaved) if notifying else []
        except InputError as error:
            told = [NotifyResult(error=error)] * len(together)
        _fail(judged, fault)
        for each, result in zip(together, told, strict=False):
            _fail([each], result.error)
            for line in result.lines(each.report.healthcheck):
                say(line)
    return done


def _fail(done: Sequence[FollowedUp], error: InputError | None) -> None:
    """Makes `error` that of each report that has none yet."""
    for each in done:
        if error and not each.report.error:
            each.checked = replace(
                each.checked, report=replace(each.report, error=mask(str(error)))
            )


def _record(
    done: Sequence[FollowedUp], writer: Writer, say: Callable[[str], None], is_watch: bool
) -> None:
    """Writes incident rows, proposes entries for recurring ones, and files issues."""
    target = done[0].checked.target
    if target.home is None and target.fleet_root:
        say(f"{target.name}: its home will be {shown(target.fleet_root / FLEET_HOME)}")
    home = target.home or _new_home(done[0].checked, writer)
    results = [replace(e.checked, target=replace(e.checked.target, home=home)) for e in done]
    for line in separate_incidents(home, writer).values():
        say(line)
    _record_incidents(results, home, writer, say)
    rows = [row for _, row in read_home_files(home, writer).baselines.incidents]
    _propose(results, rows, home, writer)
    for checked in results:
        fleet, root = checked.fleet, checked.target.fleet_root
        if fleet and not fleet.full_history and root:
            _grow_own_log(root / FLEET_HOME, fleet, checked.report.at, writer)
    ledgers = record_issues(results, writer, rows, log_repeats=not is_watch)
    _name_issues(results, ledgers, home, writer)
    for each, ledger in zip(done, ledgers, strict=True):
        each.issues = ledger
        for verb, issues in (("filed", ledger.filed), ("resolved", ledger.resolved)):
            for issue in issues:
                say(f"{each.report.healthcheck}: {verb} {issue}")
        for warning in ledger.warnings:
            say(warning)


def remembered(memory: Path) -> dict[str, last_report.Remembered]:
    """Returns what is kept of each healthcheck; nothing from a file that is faulty."""
    path = last_report.last_report_path(memory)
    try:
        return last_report.remembered_in(stored_text(path), path)
    except InputError:
        return {}


def _by_memory(done: Sequence[FollowedUp]) -> list[list[FollowedUp]]:
    """Returns the groups of targets that share their stored files."""
    groups: dict[tuple[Home | None, Path], list[FollowedUp]] = defaultdict(list)
    for each in done:
        groups[each.checked.target.home, each.checked.target.memory].append(each)
    return list(groups.values())


def _grow_own_log(folder: Path, fleet: Fleet, at: float, writer: Writer) -> None:
    """Keeps what a snapshot will overwrite: its outcomes, and since when each skill is enabled."""
    append_runs(folder / "runs.jsonl", fleet.runs, writer)
    for row in {row.skill: row for row in fleet.schedules}.values():
        if row.enabled or row.skill in fleet.counters:
            append_schedule(folder / "schedule.jsonl", replace(row, ts=at), writer)


def _new_home(checked: Checked, writer: Writer) -> Home:
    root = checked.target.fleet_root
    if root is None:
        raise InputError(
            "--record needs a home", "Make one with `twogate init`, or pass --home DIR."
        )
    home = Home(root / FLEET_HOME)
    writer.update(home.chronic, lambda text: text or chronic.chronic_template())
    if not writer.dry_run:
        (home.root / "healthchecks").mkdir(exist_ok=True)
    return home


def _record_incidents(
    results: Sequence[Checked], home: Home, writer: Writer, say: Callable[[str], None]
) -> None:
    memory, reports = results[0].target.memory, [each.report for each in results]
    kept = remembered(memory)
    services = {each.name: scope_of(each) for each in _services([c.target for c in results])}
    recorded_at = {
        name: kept[scope].recorded_at or kept[scope].notified_at
        for name, scope in services.items()
        if scope in kept
    }

    def plan(file: BaselinesFile) -> list[Edit]:
        known = [row for _, row in file.incidents]
        changed = rows_after(known, reports, limits_of(results), recorded_at)
        edits = editing.store_incidents(file, changed)
        for name, checked in {each.target.name: each for each in results}.items():
            if checked.fleet and checked.target.is_path:
                # No refresh will come for a path, and aeon keeps only a skill's last 30 scores.
                old, at = file.score_references(name), checked.report.at
                references = next_references(checked.fleet, at, old, file.skill_limits)
                edits += editing.store_score_references(file, name, references)
        return edits

    if any(map(mechanism_of, all_incidents(reports))):
        edit_baselines(home, writer, editing.widen_incidents)
    edit_baselines(home, writer, plan)
    seen = (each.target.name for each in results if saw_source(each))
    if recorded := tuple(services[name] for name in seen if name in services):
        path = last_report.last_report_path(memory)
        note = partial(last_report.with_changes, path=path, at=reports[0].at, recorded=recorded)
        try:
            writer.update(path, note)
        except last_report.DamagedError:
            say(f"warning: {last_report.put_aside(path, writer)}")
            writer.update(path, note)


def _name_issues(
    results: Sequence[Checked], ledgers: Sequence[LedgerResult], home: Home, writer: Writer
) -> None:
    """Writes into each finding's row the issue that speaks for it."""
    issues = {c.target.name: ledger.by_subject for c, ledger in zip(results, ledgers, strict=True)}

    def plan(file: BaselinesFile) -> list[Edit]:
        latest = latest_rows((row for _, row in file.incidents), results[0].report.at)
        named = [
            replace(row, issue=issue)
            for (healthcheck, subject), row in latest.items()
            if not row.issue and (issue := issues.get(healthcheck, {}).get(subject))
        ]
        return editing.store_incidents(file, named)

    if any(issues.values()):
        edit_baselines(home, writer, plan)


def _propose(
    results: Sequence[Checked], rows: Sequence[IncidentRow], home: Home, writer: Writer
) -> None:
    own: dict[str, list[IncidentRow]] = defaultdict(list)
    for row in rows:
        own[row.healthcheck].append(row)
    for checked in results:
        name = checked.target.name
        zone = next((signal.series.metric.calendar.zone for signal in checked.signals), "UTC")
        for proposal in proposals(own[name], checked.rules, checked.report.at, zone):
            _write_proposal(name, proposal, home, writer)


def _write_proposal(healthcheck: str, proposal: Proposal, home: Home, writer: Writer) -> None:
    moves = "rises" if proposal.ceiling.side == "high" else "falls"
    title = f"{healthcheck} {proposal.subject} {moves} {proposal.timing}"
    values = {
        chronic_fields.STATUS: "proposed",
        chronic_fields.MATCH: f"{healthcheck} / {proposal.subject}",
        chronic_fields.WHEN: proposal.when,
        chronic_fields.PATTERN: f"Seen {proposal.seen}, reaching {number(proposal.peak)} "
        f"({', '.join(proposal.incidents[-6:])}).",
        chronic_fields.CAUSE: chronic.UNEXPLAINED,
        chronic_fields.CEILING: str(proposal.ceiling),
    }

    def change(file: chronic.ChronicFile) -> str:
        taken = any(entry.title.lower() == title.lower() for entry in file.entries)
        return file.document.edited([]) if taken else file.with_entry(title, values)

    edit_chronic(home, writer, change)
