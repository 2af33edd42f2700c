"""`doctor`: validate every file, try every source, and advise. It writes and sends nothing."""

import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from twogate.base.errors import SourceError, TwogateError, did_you_mean
from twogate.base.git import top_level
from twogate.base.reading import read_text, shown
from twogate.base.secrets import mask
from twogate.base.text import counted, first_few, suggested
from twogate.base.times import DAY, HOUR, age
from twogate.evidence.places import Places
from twogate.followup import last_report, notify
from twogate.followup.issues import issues_folder
from twogate.followup.run import remembered
from twogate.home.feedback.eval_results import eval_files, skills_with_evals
from twogate.home.files import idle_entry_notes, read_home_files
from twogate.home.issue_index import with_rows
from twogate.home.issues import lost_fields_notes, read_issues
from twogate.home.locate import Home, find_home
from twogate.home.targets import Target, arguments_or_all, resolve
from twogate.home.unapplied import home_notes, unmatched_notes
from twogate.judge.advice import kind_advice
from twogate.model.changes import Call
from twogate.model.series import Healthcheck
from twogate.monitor.check import Checked, check
from twogate.setup.add.calls import calls_advice
from twogate.setup.bundle import bundle_difference
from twogate.setup.fleet_advice import fleet_advice
from twogate.sources.aeon.config import problems
from twogate.sources.changes import declared_calls, explain_settings
from twogate.sources.topology import fetch_calls

_LONGEST_CADENCE_S = 2 * DAY
_WATCHED_S = HOUR / 6  # a check this recent shows that something keeps watch
_MOST_REASONS = 5  # for which series are unknown; those with one reason share a line

LEVELS = ("error", "unreachable", "advice", "ok")


def cadence_advice(age_s: float | None, scheduled: bool) -> Iterator[str]:
    """Yields advice if the bands are not being kept fresh.

    `age_s` is None when it was never refreshed; `scheduled`, whether a job for it was found.
    """
    if scheduled and age_s is not None and age_s <= _LONGEST_CADENCE_S:
        return
    last = "it was never refreshed" if age_s is None else f"it was refreshed {age(age_s)} ago"
    if scheduled:
        yield f"{last}, although a job is scheduled. See whether that job runs."
    else:
        yield (
            f"{last}, and nothing here refreshes it on a schedule. A daily cadence suits most; "
            "check --every keeps one by itself."
        )


@dataclass
class Diagnosis:
    """Each message, once, with its level and what it is about."""

    items: dict[str, tuple[str, str]] = field(default_factory=dict)

    def add(self, level: str, about: str, message: str) -> None:
        self.items.setdefault(mask(message), (level, about))

    @contextmanager
    def trying(self, about: str) -> Iterator[None]:
        try:
            yield
        except TwogateError as error:
            self.add(
                "unreachable" if isinstance(error, SourceError) else "error", about, str(error)
            )

    @property
    def exit_code(self) -> int:
        levels = {level for level, _ in self.items.values()}
        return 2 if "error" in levels else 3 if "unreachable" in levels else 0


@dataclass(frozen=True)
class HealingReaders:
    """The healing loop's own readers, which raise for a mistake in its settings or an eval."""

    settings: Callable[[Healthcheck], object]
    eval_file: Callable[[Path], object]


def diagnose(
    arguments: Sequence[str], home_option: Path | None, env: str, at: float, healing: HealingReaders
) -> Diagnosis:
    diagnosis, names = Diagnosis(), list(arguments)
    if home := find_home(home_option):
        _home_files(home, at, diagnosis)
        with diagnosis.trying("home"):
            if difference := bundle_difference(home.root):
                diagnosis.add("advice", "home", difference)
    with diagnosis.trying("home"):
        names = arguments_or_all(arguments, home_option, env)
    watched, called = set(names), set[str]()
    services, calls = set[str](), set[Call]()
    for name in names:
        with diagnosis.trying(name):
            checked = _target(resolve(name, home_option, env), at, healing, diagnosis)
            watched.update(each.component for each in checked.report.readings)
            watched.update(each.component for each in checked.report.unknown)
            healthcheck = checked.target.healthcheck
            called.update(*(declared := declared_calls(healthcheck)))
            if checked.signals and not {"logs", "spans"} & healthcheck.settings.values.keys():
                calls.update(declared, fetch_calls(healthcheck, at - HOUR, at)[0])
                serving = (s.series for s in checked.signals if s.series.metric.kind == "traffic")
                services.update(each.component for each in serving if each.metric.role == "impact")
    for advice in calls_advice(services - {""}, calls):
        diagnosis.add("advice", "home", advice)
    for name in sorted(called - watched) if not arguments else ():
        advice = f"[[calls]] names '{name}', but no metric is of that component."
        diagnosis.add("advice", "home", f"{advice} {did_you_mean(name, watched - {''})}")
    return diagnosis


def _home_files(home: Home, at: float, diagnosis: Diagnosis) -> None:
    with diagnosis.trying("home"):
        files = read_home_files(home)
        baselines, entries = files.baselines, files.chronic.entries
        for entry in entries:
            for note in idle_entry_notes([entry], at):
                diagnosis.add("error" if entry.fault else "advice", "home", note)
        baselines.validate()
        baselines.incident_rows()
        for healthcheck in baselines.summary:
            baselines.baselines(healthcheck)
        for note in home_notes(home, files) + unmatched_notes(home, files, at):
            diagnosis.add("advice", "home", note)
        if baselines.is_outdated:
            note = "is in an earlier format. The next refresh updates it; commit references/ then."
            diagnosis.add("advice", "home", f"{shown(home.baselines)} {note}")
        diagnosis.add("ok", "home", f"{shown(home.baselines)} and {home.chronic.name} can be read")


def _target(target: Target, at: float, healing: HealingReaders, diagnosis: Diagnosis) -> Checked:
    name, healthcheck = target.name, target.healthcheck
    for validate in (healing.settings, explain_settings):
        with diagnosis.trying(name):
            validate(healthcheck)
    with diagnosis.trying(name):
        for problem in notify.validate(healthcheck):
            diagnosis.add("advice", name, problem)
    with diagnosis.trying(name):
        for problem in Places.of(healthcheck).absences():
            diagnosis.add("advice", name, problem)
    _memory(target, healing, diagnosis)
    if healthcheck.source_type == "aeon" and target.fleet_root:
        for fault in problems(target.fleet_root / "aeon.yml"):
            diagnosis.add("advice", name, str(fault))
    checked = check(target, at)
    _source(checked, diagnosis)
    for advice in _advice(checked, at):
        diagnosis.add("advice", name, f"{name}: {advice}")
    return checked


def _memory(target: Target, healing: HealingReaders, diagnosis: Diagnosis) -> None:
    issues, state = issues_folder(target.memory), last_report.last_report_path(target.memory)
    with diagnosis.trying(target.name):
        for note in lost_fields_notes(issues, read_issues(issues)):
            diagnosis.add("advice", target.name, note)
        if (index := issues / "INDEX.md").exists():
            with_rows(read_text(index), shown(index), ())
        elif target.healthcheck.source_type == "aeon":
            diagnosis.add(
                "advice",
                target.name,
                f"{shown(index)} is missing, so no issue is filed. Create it.",
            )
    if state.exists():
        with diagnosis.trying(target.name):
            last_report.remembered_in(read_text(state), state)
    skills = skills_with_evals(target.memory)
    for path in (path for skill in skills for path in eval_files(target.memory, skill)):
        with diagnosis.trying(target.name):
            healing.eval_file(path)


def _source(checked: Checked, diagnosis: Diagnosis) -> None:
    name, report = checked.target.name, checked.report
    unreachable = {gap.subject for gap in checked.missing if gap.unreachable}
    alike: dict[tuple[str, str], list[str]] = {}
    for unknown in report.unknown:
        level = "unreachable" if unknown.subject in unreachable else "advice"
        alike.setdefault((level, unknown.why), []).append(unknown.subject)
    reasons = sorted(alike.items(), key=lambda each: (each[0][0] == "advice", -len(each[1])))
    for (level, why), subjects in reasons[:_MOST_REASONS]:
        about = "" if subjects[0] == name else f"{name} / "
        diagnosis.add(level, name, f"{about}{first_few(subjects, 1)}: {why}")
    if rest := sum(len(subjects) for _, subjects in reasons[_MOST_REASONS:]):
        more = f"{rest} more series cannot be judged. See: {suggested('check', name)}"
        diagnosis.add("advice", name, f"{name}: {more}")
    for note in report.notes:
        if "scorer has stopped" not in note:  # the advice says that, and what to do
            diagnosis.add("advice", name, note)
    if checked.signals or report.skills:
        seen = (
            counted(len(report.skills), "enabled skill")
            if report.skills is not None
            else counted(len(checked.signals), "series", "series")
        )
        diagnosis.add(
            "ok", name, f"{name}: its {checked.target.healthcheck.source_type} source gave {seen}"
        )


def _advice(checked: Checked, at: float) -> Iterator[str]:
    target = checked.target
    if checked.fleet:
        yield from fleet_advice(checked.fleet, checked.rules, at)
    if target.home and not target.is_path:
        yield from kind_advice(target.healthcheck)
        refreshed = read_home_files(target.home).baselines.refreshed_at(target.name)
        last = remembered(target.memory).get(notify.scope_of(target))
        is_watched = bool(last and at - max(last.recorded_at, last.notified_at) < _WATCHED_S)
        age_s = refreshed and max(0, at - refreshed)
        yield from cadence_advice(age_s, is_watched or _is_scheduled(target.home))


def _is_scheduled(home: Home) -> bool:
    """Whether a scheduled workflow of its repository, or the user's crontab, runs twogate."""
    workflows = ((top_level(home.root) or home.root) / ".github" / "workflows").glob("*.y*ml")
    jobs = [text for text in map(read_text, workflows) if "cron" in text]
    if crontab := shutil.which("crontab"):
        with suppress(OSError, subprocess.SubprocessError):
            listed = subprocess.run([crontab, "-l"], capture_output=True, timeout=10).stdout
            jobs += [
                line for line in listed.decode(errors="replace").splitlines() if "refresh" in line
            ]
    return any("twogate" in job or "refresh_baselines" in job for job in jobs)
