"""The check of a service: load its series, find their baselines, and judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from twogate.base.text import suggested
from twogate.base.times import DAY, age, iso
from twogate.detect.history import LearningHistory
from twogate.detect.pins import with_pins
from twogate.detect.relearn import Relearned, relearn_all
from twogate.detect.timing import step_of
from twogate.home.files import HomeFiles, idle_entry_notes
from twogate.home.targets import Target
from twogate.home.unapplied import unapplied_notes
from twogate.judge.parts import baseline_of
from twogate.judge.service import judge_service
from twogate.judge.signals import Signal
from twogate.model.baseline import Baseline
from twogate.model.report import UNFELT, Anomaly, Report
from twogate.model.rules import Rules, metric_of
from twogate.model.series import Series
from twogate.monitor.blind_spots import blind_spot_notes, unheard
from twogate.monitor.check import Checked
from twogate.monitor.load import Loaded, load, lookback_s

_TOO_EARLY = "no baseline yet, which takes 10 minutes of history"
_FURTHEST_S = 14 * DAY  # how far back a check looks for the start of trouble


@dataclass(frozen=True)
class _BaselineSource:
    """Where a check's baselines come from: the file, or learning on the spot."""

    written: Mapping[str, Baseline]
    learning: LearningHistory | None  # given when learning; of `written`, only the pins then count
    learn_until: float
    at: float
    age_s: float  # of the written ones
    expired: bool  # they are too old to judge by
    command: str  # that refreshes them

    @property
    def why_none(self) -> str:
        why = f"its baseline is {age(self.age_s)} old" if self.expired else _TOO_EARLY
        return f"{why}; run: {self.command}"

    def learn_from(self, target: Target) -> float:
        if self.learning is None:
            return self.at
        return self.learn_until - self.learning.reach_s(target.healthcheck, self.written.values())

    def signals(
        self, series: Sequence[Series], lag_s: float, recent: Mapping[str, Series]
    ) -> list[Signal]:
        if self.learning is None:
            signals = [Signal(s, self.written.get(s.name), lag_s, self.why_none) for s in series]
        else:
            olds = [None] * len(series)
            outcomes = relearn_all(series, olds, self.learning, self.learn_until, self.at)
            signals = [self._signal(*pair, lag_s) for pair in zip(series, outcomes, strict=True)]
        signals = [replace(each, scrapes=recent.get(each.series.name)) for each in signals]
        stepped = {each.name for each in series}
        signals += [
            Signal(each.between(0, 0), None, lag_s, self.why_none, each)
            for name, each in recent.items()
            if name not in stepped
        ]
        known = {**self.written, **{s.series.name: s.baseline for s in signals if s.baseline}}
        return [replace(s, baseline=baseline_of(s.series, known)) for s in signals]

    def _signal(self, series: Series, learned: Relearned, lag_s: float) -> Signal:
        written, baseline = self.written.get(series.name), learned.baseline
        why = (
            "no baseline yet: there are too few samples. If they keep coming, "
            f"there will be enough at {iso(learned.ready_at or 0)}"
        )
        return Signal(
            series, with_pins(written, baseline) if written and baseline else baseline, lag_s, why
        )


def check_service(
    target: Target, files: HomeFiles, rules: Rules, at: float, window_s: float, history_s: float
) -> Checked:
    learning = files.learning(target)
    baselines = _baseline_source(files, target, rules, at, window_s)
    lookback = lookback_s(target.healthcheck, rules, baselines.written.values())
    after = min(at - window_s - max(history_s, lookback), baselines.learn_from(target))
    loaded = load(target, after, at, expected=baselines.written)
    series, missing = loaded.split()
    recent = {} if any(gap.unreachable for gap in missing) and not series else loaded.recent()
    signals = baselines.signals(series, loaded.lag_s, recent)
    # A metric that has only just begun has scrapes, but no whole step yet.
    begun = set(map(metric_of, recent))
    missing = [gap for gap in missing if gap.unreachable or gap.subject not in begun]
    missing += unheard(target, rules, baselines.written, [s.series for s in signals], missing)
    verdict = judge_service(target.name, signals, missing, rules, at, window_s)
    if at - after < _FURTHEST_S and _began_earlier(verdict, signals, after):
        longer = check_service(target, files, rules, at, window_s, _FURTHEST_S)
        if len(longer.report.unknown) <= len(verdict.unknown):  # a longer query can fail
            return longer
    notes = [
        *verdict.notes,
        *loaded.notes,
        *idle_entry_notes(rules.chronic, at),
        *unapplied_notes(target, files, [each.name for each in series], at),
        *blind_spot_notes(target, rules, verdict, signals),
    ]
    report = replace(
        _with_queries(verdict, loaded, series),
        stale_age_s=baselines.age_s if baselines.age_s > files.baselines.fresh_for_s else None,
        notes=tuple(dict.fromkeys(notes)),
    )
    return Checked(
        target,
        report,
        signals,
        None,
        rules,
        tuple(missing),
        learning.confirmed,
        learning.incidents,
    )


def _baseline_source(
    files: HomeFiles, target: Target, rules: Rules, at: float, window_s: float
) -> _BaselineSource:
    age_s = _baseline_age(files, target, at)
    expired = age_s > rules.check.expired_factor * files.baselines.fresh_for_s
    # Baselines refreshed since a release have learned from the very hours that are being judged.
    tainted = (
        rules.releasing
        and target.name in files.baselines.refreshed
        and age_s + rules.check.window_s < window_s
    )
    written = {} if expired or target.is_path else files.baselines.baselines(target.name)
    # Provisional bands know nothing of the night, so they last no longer than a window.
    is_young = bool(written) and all(each.provisional for each in written.values())
    outgrown = is_young and age_s > rules.check.window_s
    return _BaselineSource(
        written=written,
        learning=files.learning(target) if target.is_path or tainted or outgrown else None,
        learn_until=at - max(window_s, rules.check.window_s),
        at=at,
        age_s=age_s,
        expired=expired,
        command=suggested("refresh", target.name),
    )


def _began_earlier(report: Report, signals: Sequence[Signal], after: float) -> bool:
    """Whether, in a report with findings, something was abnormal from the first sample read."""
    starts = {found.subject: found.start for found in report.findings}
    if starts:
        starts |= {c.subject: c.start for c in report.context if c.start and c.why != "chronic"}
    return any(
        starts[s.series.name] - after <= max(3 * s.step_s, DAY / 2)
        for s in signals
        if s.series.name in starts
    )


def _with_queries(report: Report, loaded: Loaded, series: Sequence[Series]) -> Report:
    """Gives a query to each finding, and to the Context that grouping may raise to one."""
    by_name = {each.name: each for each in series}

    def placed(seen: Anomaly) -> Anomaly:
        own = by_name.get(seen.subject) if seen.why in ("", *UNFELT) and seen.side else None
        if own and seen.step_s < step_of(own):
            own = loaded.recent().get(seen.subject, own)
        span = seen.start - report.window_s, report.at
        query = loaded.reproduce(own, *span) if own else ""
        return replace(seen, healthcheck=report.healthcheck, query=query)

    findings, context = (tuple(map(placed, each)) for each in (report.findings, report.context))
    return replace(report, findings=findings, context=context)


def _baseline_age(home_files: HomeFiles, target: Target, at: float) -> float:
    file = home_files.baselines
    if target.is_path or not (target.name in file.refreshed or target.name in file.summary):
        return 0
    return at - (file.refreshed_at(target.name) or file.last_refreshed or at)
