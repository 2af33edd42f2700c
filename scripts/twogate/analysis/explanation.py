"""Why a subject was or was not a finding, gate by gate, and the evidence for a cause."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from twogate.analysis import signals as one
from twogate.analysis.chronic import metric_objection, why_idle
from twogate.analysis.detector import Deviation
from twogate.analysis.rules import ChronicEntry, Rules, metric_of
from twogate.analysis.signals import Signal
from twogate.analysis.verdict import Report
from twogate.model import Span
from twogate.text import number
from twogate.times import DAY, HOUR, is_weekend, short_time

_STRETCHES_SHOWN = 5


@dataclass(frozen=True)
class Step:
    """One test that a subject went through. For a chronic entry, `passed` means that it muted."""

    gate: str  # data, baseline, threshold, impact, status or chronic
    passed: bool
    detail: str
    numbers: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Other:
    """How another subject stood at the time."""

    subject: str
    state: str  # finding, context, unknown or normal
    detail: str
    start: float | None = None


@dataclass(frozen=True)
class Change:
    at: float
    kind: str  # commit or deploy
    what: str


@dataclass(frozen=True)
class Explanation:
    healthcheck: str
    at: float
    subject: Other
    steps: Sequence[Step]
    others: Sequence[Other]  # those that moved, earliest first; then the rest
    dependencies: Sequence[Other]
    muted_by: str = ""
    runs: Sequence[str] = ()  # a skill's latest, newest first
    changes: Sequence[Change] | None = None  # None: there was nowhere to look
    notes: Sequence[str] = ()


def standings(report: Report) -> dict[str, Other]:
    """Every subject of a report; those that moved come first, in the order that they did."""
    found = {r.subject: Other(r.subject, "normal", one.reading_text(r)) for r in report.readings}
    for name, health in (report.skills or {}).items():
        state = "unknown" if health.status == "NO DATA" else "normal"
        found[name] = Other(name, state, health.evidence or health.status)
    found |= {u.subject: Other(u.subject, "unknown", u.why) for u in report.unknown}
    found |= {c.subject: Other(c.subject, "context", c.evidence, c.start) for c in report.context}
    found |= {f.subject: Other(f.subject, "finding", f.evidence, f.start) for f in report.findings}
    return dict(sorted(found.items(), key=lambda item: item[1].start or float("inf")))


def dependencies_of(needs: Sequence[str], others: Mapping[str, Other]) -> list[Other]:
    watched = [other for name, other in others.items() if metric_of(name) in needs]
    known = {metric_of(other.subject) for other in watched}
    return watched + [Other(name, "unknown", "not watched") for name in needs if name not in known]


def metric_steps(signal: Signal, report: Report, rules: Rules) -> list[Step]:
    window = signal.window(report.at, report.window_s)
    samples = signal.series.between(*window)
    why = one.why_unknown(signal, rules.check, window)
    detail = f"{len(samples)} samples in the window"
    if len(samples):
        detail += f", from {number(samples.values.min())} to {number(samples.values.max())}"
    steps = [
        Step("data", not why, f"{detail}; {why}" if why else detail, {"samples": len(samples)})
    ]
    steps += _baseline_steps(signal, window)
    breaches = one.breaches_in(signal, rules, window)
    for rule in rules.thresholds_for(signal.series.name):
        breach = next((b for b in reversed(breaches) if b.condition == rule.condition), None)
        held = int(rule.condition.holds_each(samples.values).sum())
        detail = f"{rule.condition} ({rule.where}) held in {held} of {len(samples)} samples"
        detail += ", but not for long enough" if held and not breach else ""
        steps.append(Step("threshold", bool(breach), detail, {"threshold": rule.condition.limit}))
    seen = one.observations(signal, rules, window, one.deviations_in(signal, window))
    steps.append(_impact_step(signal, report, seen))
    for entry in rules.entries_for(signal.series.name):
        objections = [metric_objection(entry, rules, each, window) for each in seen]
        idle = why_idle(entry, rules, report.at) or "there is nothing to mute"
        steps.append(chronic_step(entry, objections[-1] if objections else idle))
    return steps


def chronic_step(entry: ChronicEntry, objection: str) -> Step:
    outcome = f"does not mute it: {objection}" if objection else "mutes it"
    ceiling = f", ceiling {entry.ceiling}" if entry.ceiling else ""
    numbers = {"ceiling": entry.ceiling.limit} if entry.ceiling else {}
    return Step(
        "chronic", not objection, f'"{entry.title}" ({entry.where}{ceiling}) {outcome}', numbers
    )


def _baseline_steps(signal: Signal, window: Span) -> list[Step]:
    at, series = window[1], signal.series.between(0, window[1])
    if signal.baseline is None or not len(series):
        return [Step("baseline", False, "it could not be applied")]
    deviations = one.deviations_in(signal, window)
    telling = sorted(deviations, key=lambda found: (found.passed, found.strength))[
        -_STRETCHES_SHOWN:
    ]
    steps = [_deviation_step(signal, found, at) for found in deviations if found in telling]
    newest = float(series.times[-1])
    band = signal.baseline.band(int(newest % DAY // HOUR), is_weekend(newest))
    whose = "the pooled band" if band is signal.baseline.pooled else "the band of its hour"
    value, pin = float(series.values[-1]), ", pinned, so it alone decides" if band.pinned else ""
    latest = f"the newest sample ({short_time(newest, at)}) is {number(value)}"
    detail = f"{latest}; {whose} is {one.band_text(band.low, band.high)}{pin}"
    numbers = {"value": value, "low": band.low, "median": band.median, "high": band.high}
    if steps:
        return [Step("data", True, detail, numbers), *steps]
    return [Step("baseline", False, f"no sample left its band; {detail}", numbers)]


def _deviation_step(signal: Signal, found: Deviation, at: float) -> Step:
    seen = one.from_deviation(signal, found, at)
    why = {
        "brief": "too few samples in a row",
        "small": "no further than it strays on an ordinary day",
    }.get(found.why_not, f"a {found.kind}")
    detail = f"{seen.evidence}; size {found.strength:.2f}, where over 1 passes: {why}"
    return Step("baseline", found.passed, detail, {**seen.numbers, "size": found.strength})


def _impact_step(signal: Signal, report: Report, seen: Sequence[one.Observation]) -> Step:
    metric = signal.series.metric
    about = f"its role is {metric.role}, and worse is {metric.worse}"
    if any(each.hurts for each in seen):
        return Step("impact", True, f"{about}; it opens this gate for itself")
    finding = next((f for f in report.findings if f.subject == signal.series.name), None)
    if finding:
        return Step("impact", True, f"{about}; opened by {'; '.join(finding.moved_with)}")
    felt = [r.subject for r in report.readings if r.role == "impact"][:_STRETCHES_SHOWN]
    then = f"no unmuted harm in {', '.join(felt)} then" if felt else "no impact metric was judged"
    return Step("impact", False, f"{about}; {then if seen else 'nothing reached this gate'}")
