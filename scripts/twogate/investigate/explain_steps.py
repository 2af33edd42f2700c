"""Why a subject was or was not a finding, gate by gate, and the evidence for a cause."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from heapq import nlargest

from twogate.base.text import counted, number
from twogate.base.times import short_time
from twogate.judge.chronic import metric_objection
from twogate.judge.observations import described, observations
from twogate.judge.paging import Paging
from twogate.judge.signals import (
    Signal,
    breaches_in,
    deviations_in,
    thresholds_on,
)
from twogate.judge.unknown import why_unknown
from twogate.model.changes import Change
from twogate.model.evidence_text import band_text, reading_text
from twogate.model.kinds import quantity
from twogate.model.report import Anomaly, Incident, Reading, Report, Unknown
from twogate.model.rules import ChronicEntry, Rules, metric_of
from twogate.model.series import Span

NOTHING_TO_MUTE = "there is nothing to mute"
_STRETCHES_SHOWN = 5
_EARLY = {
    "harm": "no band covers more than 5% of events failing",
    "recent": "its newest scrapes are far outside, by enough to move a whole step",
}


@dataclass(frozen=True)
class Step:
    """One test that a subject went through. For a chronic entry, `passed` means that it muted."""

    gate: str  # data, baseline, threshold, impact, paging, status or chronic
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
    component: str = ""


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
    incident: Incident | None = None  # the one that the subject is part of
    evidence: Sequence[tuple[str, Sequence[str]]] = ()  # a skill's own records, under titles


def standings(report: Report) -> dict[str, Other]:
    """Every subject of a report; those that moved come first, in the order that they did."""
    found = {r.subject: Other(r.subject, "normal", reading_text(r)) for r in report.readings}
    for name, health in (report.skills or {}).items():
        state = "unknown" if health.status == "NO DATA" else "normal"
        found[name] = Other(name, state, health.evidence or health.status)
    found |= {u.subject: Other(u.subject, "unknown", u.why) for u in report.unknown}
    found |= {
        c.subject: Other(c.subject, "context", c.evidence, c.start or None) for c in report.context
    }
    found |= {f.subject: Other(f.subject, "finding", f.evidence, f.start) for f in report.findings}
    rows: tuple[Reading | Unknown | Anomaly, ...]
    rows = (*report.readings, *report.unknown, *report.context, *report.findings)
    found |= {r.subject: replace(found[r.subject], component=r.component) for r in rows}
    return dict(sorted(found.items(), key=lambda item: item[1].start or float("inf")))


def dependencies_of(needs: Sequence[str], others: Mapping[str, Other]) -> list[Other]:
    watched = [other for name, other in others.items() if metric_of(name) in needs]
    known = {metric_of(other.subject) for other in watched}
    return watched + [Other(name, "unknown", "not watched") for name in needs if name not in known]


def metric_steps(signal: Signal, report: Report, rules: Rules, paging: Paging) -> list[Step]:
    window = signal.window(report.at, report.window_s)
    seen = [
        s
        for s in observations(signal, rules, window, paging.deviations(signal, window))
        if s.passed
    ]
    early = [_early_step(each) for each in seen if each.rule in _EARLY]
    return [
        _data_step(signal, rules, window),
        *(step for step in _baseline_steps(signal, window) if step.passed or not early),
        *early,
        *_threshold_steps(signal, rules, window),
        _impact_step(signal, report, seen),
        *_paging_steps(seen, paging.total(window), rules),
        *_chronic_steps(signal, rules, window, seen),
    ]


def chronic_step(entry: ChronicEntry, objection: str) -> Step:
    outcome = f"does not mute it: {objection}" if objection else "mutes it"
    ceiling = f", ceiling {entry.ceiling}" if entry.ceiling else ""
    numbers = {"ceiling": entry.ceiling.limit} if entry.ceiling else {}
    return Step(
        "chronic", not objection, f'"{entry.title}" ({entry.where}{ceiling}) {outcome}', numbers
    )


def _paging_steps(seen: Sequence[Anomaly], total: float | None, rules: Rules) -> Iterator[Step]:
    """Say why a move that is not known to be harm was, or was not, enough for a page."""
    weighed = [each for each in seen if each.is_weighed]
    if not weighed:
        return
    found = max(weighed, key=lambda each: (each.hurts, each.strength))
    numbers, limit = found.measures, number(rules.paging.together)
    if "flatline" in numbers:
        detail = (
            f"{numbers['flatline']:.0f} series of its component stand still outside their bands"
        )
    elif "together" in numbers:
        detail = (
            f"several series moved together, by {number(numbers['together'], 3)} doublings of "
            f"their ordinary moves, and a page here takes more than {limit}"
        )
    else:
        detail = (
            f"its strength is {number(numbers['alone'], 3)}, and one series takes "
            f"{number(rules.paging.alone)} to page here"
        )
        if found.hurts and numbers["alone"] < rules.paging.alone:
            detail += ", unless it has stopped, as this has"
        elif not found.hurts and total is not None:
            detail += (
                f"; all series moved by {number(total, 3)} doublings, and it takes over {limit}"
            )
    yield Step("paging", found.hurts, detail, numbers)


def _early_step(seen: Anomaly) -> Step:
    return Step("baseline", True, f"{seen.evidence}; {_EARLY[seen.rule]}", seen.numbers)


def _data_step(signal: Signal, rules: Rules, window: Span) -> Step:
    values = signal.series.between(*window).values
    why = why_unknown(signal, rules.check, window)
    detail = f"{counted(len(values), 'sample')} in the window"
    if len(values):
        low, high = (
            quantity(end, signal.series.metric.unit) for end in (values.min(), values.max())
        )
        detail += f", from {low} to {high}"
    if signal.scrapes is not None:
        detail += f", and {counted(len(signal.scrapes.between(*window)), 'single scrape')}"
    return Step(
        "data", not why, f"{detail}; {why.why}" if why else detail, {"samples": len(values)}
    )


def _threshold_steps(signal: Signal, rules: Rules, window: Span) -> Iterator[Step]:
    values = signal.series.between(*window).values
    breached = {breach.threshold for breach in breaches_in(signal, rules, window)}
    for rule in thresholds_on(signal.series, rules):
        condition, held = rule.condition, int(rule.condition.holds_each(values).sum())
        detail = f"{condition} ({rule.where}) held in {held} of {len(values)} samples"
        if held and condition not in breached:
            detail += ", but not for long enough"
        yield Step("threshold", condition in breached, detail, {"threshold": condition.limit})


def _chronic_steps(
    signal: Signal, rules: Rules, window: Span, seen: Sequence[Anomaly]
) -> Iterator[Step]:
    entries = rules.entries_for(signal.series.name)
    # One spell that no entry explains is enough for a finding, so those are the ones to answer for.
    unmuted = [
        s
        for s in seen
        if all(metric_objection(e, rules, s, signal.series, window) for e in entries)
    ]
    for entry in entries:
        if seen:
            objection = metric_objection(entry, rules, (unmuted or seen)[-1], signal.series, window)
        else:
            objection = entry.why_idle(window[1], rules.releasing) or NOTHING_TO_MUTE
        yield chronic_step(entry, objection)


def _baseline_steps(signal: Signal, window: Span) -> list[Step]:
    at, series = window[1], signal.series.between(0, window[1])
    if signal.baseline is None or signal.scan is None or not len(series):
        return [Step("baseline", False, "it could not be applied")]
    deviations = deviations_in(signal, window)
    telling = nlargest(_STRETCHES_SHOWN, deviations, lambda found: (found.passed, found.strength))
    steps = [_deviation_step(signal, found, at) for found in deviations if found in telling]
    last, scan, unit = len(series) - 1, signal.scan, series.metric.unit
    value, low, high = (float(each[last]) for each in (series.values, scan.low, scan.high))
    bands = signal.baseline.pooled, *signal.baseline.hours.values()
    pinned = any(band.pinned and (band.low, band.high) == (low, high) for band in bands)
    detail = (
        f"the newest sample ({short_time(series.times.item(last), at)}) is {quantity(value, unit)};"
        f" its band is {band_text(low, high, unit)}{', pinned, so it alone decides' * pinned}"
    )
    numbers = {"value": value, "low": low, "median": float(scan.median[last]), "high": high}
    if steps:
        return [Step("data", True, detail, numbers), *steps]
    return [Step("baseline", False, f"no sample left its band; {detail}", numbers)]


def _deviation_step(signal: Signal, found: Anomaly, at: float) -> Step:
    seen = described(signal, found, at)
    why = {
        "brief": "too few samples in a row",
        "dismissed": "no further and no longer than a dismissed incident allows",
        "few": "it rests on so few events that chance explains it",
        "first-weekend": "no weekend has been learned yet",
        "first-weekday": "no working day has been learned yet",
        "small": "no further than it strays on an ordinary day",
    }.get(found.why, f"a {found.kind}")
    passes = (
        f"the move is {found.strength:.2f} times the smallest that its '{found.rule}' test passes"
    )
    size = {
        "frozen": "unchanged for longer than is usual",
        "lasting": "small, but outside its band for too long to be a stray",
    }.get(found.rule, passes)
    numbers = {**seen.numbers, "size": found.strength}
    return Step("baseline", found.passed, f"{seen.evidence}; {size}: {why}", numbers)


def _impact_step(signal: Signal, report: Report, seen: Sequence[Anomaly]) -> Step:
    metric = signal.series.metric
    bad = {"high": "a rise", "low": "a fall", "both": "any move"}[metric.worse]
    if any(each.needs_no_band for each in seen):
        return Step("impact", True, "reaching a limit counts as harm, whatever the metric's role")
    hurts = "hurts" if metric.worse != "both" else "may hurt"
    about = f"{bad} in it {hurts} users" if metric.role == "impact" else "it is a context metric"
    if seen and all(each.is_weighed for each in seen):
        return Step("impact", True, "users may feel it, but neither its kind nor `worse` says so")
    if any(each.hurts for each in seen):
        return Step("impact", True, about)
    finding = next((f for f in report.findings if f.subject == signal.series.name), None)
    if finding:
        return Step("impact", True, f"{about}; it moved beside {'; '.join(finding.moved_with[:2])}")
    felt = [r.subject for r in report.readings if r.role == "impact"][:_STRETCHES_SHOWN]
    then = f"no unmuted harm in {', '.join(felt)} then" if felt else "no impact metric was judged"
    return Step("impact", False, f"{about}; {then if seen else 'nothing reached this gate'}")
