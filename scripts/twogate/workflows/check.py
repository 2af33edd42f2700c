"""The check: read the living files and the source, and judge. It writes and sends nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from twogate import sources
from twogate.analysis.baseline import Baseline
from twogate.analysis.history import Exclusion
from twogate.analysis.recording import with_notes
from twogate.analysis.relearn import Lessons, relearn
from twogate.analysis.rules import Rules
from twogate.analysis.service import judge_service
from twogate.analysis.settling import with_pins
from twogate.analysis.signals import Signal
from twogate.analysis.tunables import CheckLimits
from twogate.analysis.verdict import Report, Unknown
from twogate.errors import InputError, SourceError, did_you_mean
from twogate.model import Fleet, Missing, Series
from twogate.outputs.commands import suggested
from twogate.system.secrets import mask
from twogate.times import age, iso
from twogate.workflows.blind_spots import blind_spot_notes, unwatched, vanished
from twogate.workflows.fetching import fetch, lookback_s
from twogate.workflows.living import Living, idle_entry_notes, read_living
from twogate.workflows.targets import Target, load_fleet, resolve


@dataclass(frozen=True)
class Checked:
    """A report with all that it was made from."""

    target: Target
    report: Report
    signals: Sequence[Signal] = ()
    fleet: Fleet | None = None
    rules: Rules = field(default_factory=Rules)
    missing: tuple[Missing, ...] = ()
    confirmed: Sequence[Exclusion] = ()


@dataclass(frozen=True)
class _Yardstick:
    """Where a check's baselines come from: the file, or learning on the spot."""

    written: Mapping[str, Baseline]
    lessons: Lessons | None  # given when learning; of `written`, only the pins then count
    learn_until: float
    at: float
    why_none: str

    def signal(self, series: Series, lag_s: float = 0) -> Signal:
        written = self.written.get(series.name)
        if self.lessons is None:
            return Signal(series, written, lag_s, self.why_none)
        learned = relearn(series, None, self.lessons, self.learn_until, self.at)
        baseline = learned.baseline
        why = f"no baseline yet: it takes a day of history, so try at {iso(learned.ready_at or 0)}"
        return Signal(
            series, with_pins(written, baseline) if written and baseline else baseline, lag_s, why
        )


def check(
    target: Target,
    at: float,
    window_s: float | None = None,
    skill: str | None = None,
    *,
    releasing: bool = False,
    history_s: float = 0,
) -> Checked:
    """`history_s` asks for at least that much data before the window, for the caller's own use."""
    living = read_living(target.home)
    rules = living.rules(target, releasing)
    window_s = window_s or rules.check.window_s
    age_s = _baseline_age(living, target, at)
    expired = age_s > rules.check.expired_factor * living.baselines.fresh_for_s
    why_none = f"its baseline is {age(age_s)} old" if expired else "no baseline yet"
    # Baselines refreshed since a release have learned from the very hours that are on trial.
    tainted = (
        releasing
        and target.name in living.baselines.refreshed
        and age_s + rules.check.window_s < window_s
    )
    lessons = living.lessons(target)
    yardstick = _Yardstick(
        {} if expired or target.is_path else living.baselines.baselines(target.name),
        lessons if target.is_path or tainted else None,
        at - max(window_s, rules.check.window_s),
        at,
        f"{why_none}; run: {suggested('refresh', target.name)}",
    )
    if target.is_fleet:
        checked = _check_fleet(target, rules, yardstick, window_s)
    else:
        checked = _check_service(target, rules, yardstick, window_s, history_s)
    report = with_notes(checked.report, lessons.incidents)
    notes = [
        *report.notes,
        *idle_entry_notes(rules.chronic, at),
        *blind_spot_notes(target, rules, report, checked.signals),
    ]
    faults = [str(fault) for _, fault in living.baselines.faulty_thresholds]
    lost = [Unknown(target.name, yardstick.why_none)] if expired and target.is_fleet else []
    report = replace(
        report,
        unknown=(*report.unknown, *lost),
        stale_age_s=age_s if age_s > living.baselines.fresh_for_s else None,
        notes=tuple(dict.fromkeys(notes)),
        error=faults[0] if faults else "",
    )
    report = _narrowed(report, skill) if skill and target.is_fleet else report
    return replace(checked, report=report, confirmed=lessons.confirmed)


def check_argument(
    argument: str, home: Path | None, env: str, at: float, window_s: float | None, skill: str | None
) -> Checked | Report:
    """Bad input becomes the report's `error`, so that it hides no other target's findings."""
    target = None
    try:
        target = resolve(argument, home, env)
        return check(target, at, window_s, skill)
    except InputError as error:
        name = target.name if target else argument
        report = Report(name, at, window_s or CheckLimits.window_s, error=mask(str(error)))
        return Checked(target, report) if target else report


def _baseline_age(living: Living, target: Target, at: float) -> float:
    file = living.baselines
    if target.is_path or not (target.name in file.refreshed or target.name in file.summary):
        return 0
    return at - (file.refreshed_at(target.name) or file.last_refreshed or at)


def _check_service(
    target: Target, rules: Rules, yardstick: _Yardstick, window_s: float, history_s: float
) -> Checked:
    healthcheck, at, written = target.healthcheck, yardstick.at, yardstick.written
    source = sources.metric_source(healthcheck)
    after = at - window_s - max(history_s, lookback_s(healthcheck, rules, written.values()))
    if yardstick.lessons:
        after = min(after, yardstick.learn_until - yardstick.lessons.window_s)
    signals, missing = [], []
    for item in fetch(source, healthcheck, after, at, written):
        if isinstance(item, Missing):
            missing.append(item)
        else:
            signals.append(yardstick.signal(item, source.lag_s))
    heard = {signal.series.name for signal in signals} | {gap.subject for gap in missing}
    missing += vanished(target, written, heard)
    missing += unwatched(target, rules, heard | {gap.subject for gap in missing})
    report = judge_service(target.name, signals, missing, rules, at, window_s)
    by_name = {signal.series.name: signal.series for signal in signals}
    findings = tuple(
        replace(found, query=source.reproduce(by_name[found.subject], found.start - window_s, at))
        for found in report.findings
    )
    report = replace(report, findings=findings, notes=tuple(source.notes))
    return Checked(target, report, signals, None, rules, tuple(missing))


def _check_fleet(target: Target, rules: Rules, yardstick: _Yardstick, window_s: float) -> Checked:
    from twogate.analysis.fleet.judge import judge_fleet
    from twogate.analysis.fleet.series import skill_series

    at = yardstick.at
    try:
        fleet = load_fleet(target, at)
    except SourceError as error:
        fleet = Fleet(missing=(Missing(target.name, mask(str(error)), unreachable=True),))
    signals = [yardstick.signal(series) for series in skill_series(fleet, at)]
    report = judge_fleet(target.name, fleet, signals, rules, at, window_s)
    return Checked(target, report, signals, fleet, rules, fleet.missing)


def _narrowed(report: Report, skill: str) -> Report:
    skills = report.skills or {}
    unknown = [u for u in report.unknown if u.subject == skill or u.subject not in skills]
    if skill not in skills and not unknown:
        raise InputError(f"there is no enabled skill '{skill}'", did_you_mean(skill, skills))
    if not unknown and skills[skill].status == "NO DATA":
        unknown = [Unknown(skill, skills[skill].evidence or "it has never run")]

    def its(subject: str) -> bool:
        return subject == skill or subject.startswith(f"{skill}/")

    return replace(
        report,
        findings=tuple(found for found in report.findings if found.subject == skill),
        incidents=tuple(
            replace(i, subjects=(skill,)) for i in report.incidents if skill in i.subjects
        ),
        context=tuple(context for context in report.context if its(context.subject)),
        unknown=tuple(unknown),
        readings=tuple(reading for reading in report.readings if its(reading.subject)),
        skills={name: health for name, health in skills.items() if name == skill},
        only_skill=skill,
    )
