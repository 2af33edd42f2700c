"""The two gates, then the chronic entries: from signals to findings, context and unknowns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from twogate.base.times import HOUR, WEEK
from twogate.judge.chronic import PAST_CEILING, metric_objection
from twogate.judge.observations import described, observations, of_signal
from twogate.judge.paging import Paging
from twogate.judge.signals import Signal, deviations_in, reading
from twogate.judge.unknown import why_unknown
from twogate.model.baseline import ACCEPTED, CENTRE, EARLIER
from twogate.model.evidence_text import unconfirmed_text
from twogate.model.report import SEVERITIES, Anomaly, ContextReason, Reading, Unknown
from twogate.model.rules import Rules
from twogate.model.series import Span

_STRONG = 2.0  # twice what the baseline gate asks for
_OVERWHELMING = 5.0
_MOST_LOST = 0.5  # traffic under this share of the usual is serious, however noisy it is
_COMPANIONS_SHOWN = 4
# Why a large move did not pass the baseline gate. Of several, the last here is shown.
_WORTH_A_MENTION: tuple[ContextReason, ...] = (
    "brief",
    "first-weekend",
    "first-weekday",
    "dismissed",
)


@dataclass
class Judgement:
    findings: list[Anomaly] = field(default_factory=list)
    context: list[Anomaly] = field(default_factory=list)
    unknown: list[Unknown] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)


def judge_signals(
    signals: Sequence[Signal], rules: Rules, at: float, window_s: float, paging: Paging
) -> Judgement:
    """Judge signals that can explain one another. Samples later than `at` are ignored."""
    judgement = Judgement()
    unusual = []
    for signal in signals:
        window = signal.window(at, window_s, rules.check)
        seen, aside = unmuted(signal, rules, window, paging)
        is_known = _account_for(signal, rules, window, seen, judgement)
        # A rate dips in the step in which its samples stop.
        judgement.context += [each for each in aside if is_known or each.why != "brief"]
        unusual.append([each for each in seen if each.passed])
    impacts = [seen for each in unusual for seen in each if seen.hurts]
    together_s = rules.check.together_s
    passed = []
    for each in filter(None, unusual):
        if spells := [s for s in each if s.hurts or _companions(s, impacts, at, together_s)]:
            passed.append(spells)
        elif (lead := leading(each)).rule != "recent" or lead.end is None:
            why: ContextReason = "not-enough" if lead.is_weighed else "no-impact"
            judgement.context.append(replace(lead, why=why))
    for spells in passed:
        lead = leading(spells)
        felt = _companions(lead, impacts, at, together_s)
        judgement.findings.append(_finding(lead, spells, felt))
    judgement.findings.sort(key=lambda found: (-SEVERITIES.index(found.severity), found.start))
    return judgement


def unmuted(
    signal: Signal, rules: Rules, window: Span, paging: Paging | None = None
) -> tuple[list[Anomaly], list[Anomaly]]:
    """What passed the first gate and no chronic entry explains, and the Context beside it."""
    deviations = paging.deviations(signal, window) if paging else deviations_in(signal, window)
    seen = observations(signal, rules, window, deviations)
    if not seen:
        near = [found for why in _WORTH_A_MENTION for found in deviations if found.why == why]
        # A series' first step may be only partly filled.
        near = [found for found in near if found.last > signal.series.times[0]]
        return [], [described(signal, f, window[1]) for f in near[-1:]] or _settled(
            signal, window[1]
        )
    entries = rules.entries_for(signal.series.name)
    unexplained, muted = [], {}
    for each in seen:
        objections = {metric_objection(e, rules, each, signal.series, window): e for e in entries}
        if entry := objections.get(""):
            muted[entry.title] = replace(each, why="chronic", entry=entry.title)
        elif entry := objections.get(PAST_CEILING):
            unexplained.append(replace(each, entry=entry.title, ceiling=entry.ceiling))
        else:
            unexplained.append(each)
    return unexplained, list(muted.values())


def leading(seen: list[Anomaly]) -> Anomaly:
    """The one that speaks for a subject: ongoing before ended, then harmful, then strongest."""
    if len(seen) == 1:
        return seen[0]
    lead = max(seen, key=lambda s: (s.end is None, s.hurts, s.needs_no_band, s.strength))
    if lead.needs_no_band:
        for other in seen:
            if not other.needs_no_band and other.start <= lead.last and lead.start <= other.last:
                lead = replace(
                    lead,
                    low=other.low,
                    median=other.median,
                    high=other.high,
                    measures={**other.measures, **lead.measures},
                )
                break
    return replace(lead, strength=max(s.strength for s in seen if s.hurts or not lead.hurts))


def _settled(signal: Signal, at: float) -> list[Anomaly]:
    """Context for a new level that a refresh accepted by itself within the week."""
    traits = signal.baseline.traits if signal.baseline else {}
    if not traits.keys() >= {EARLIER, ACCEPTED, CENTRE} or not 0 <= at - traits[ACCEPTED] < WEEK:
        return []
    seen = Anomaly(
        start=traits[ACCEPTED], why="settled", value=traits[CENTRE], median=traits[EARLIER]
    )
    return [of_signal(signal, seen, at)]


def _account_for(
    signal: Signal, rules: Rules, window: Span, seen: list[Anomaly], judgement: Judgement
) -> bool:
    """Lists a signal as an unknown, a reading or an idle series. Returns False for the first."""
    series, at = signal.series, window[1]
    if not all(each.passed for each in seen) and all(e.end or not e.passed for e in seen):
        harm = next(each for each in seen if not each.passed)
        why = unconfirmed_text(harm)
        judgement.unknown.append(Unknown(series.name, why, series.component, "unconfirmed"))
    elif series.metric.alert:
        if len(series.between(*window)):
            judgement.readings.append(reading(signal, at, is_moving=bool(seen)))
    elif signal.scrapes is not None and not len(series):
        pass  # it was first scraped within this step
    elif gap := why_unknown(signal, rules.check, window):
        # Plain harm needs no baseline.
        if not (gap.reason == "no-baseline" and any(each.rule == "harm" for each in seen)):
            judgement.unknown.append(gap)
    elif series.events is None or len(series.between(min(window[0], at - HOUR), at)):
        judgement.readings.append(reading(signal, at, is_moving=bool(seen)))
        return True
    else:
        judgement.context.append(of_signal(signal, Anomaly(kind="low-volume", why="no-impact"), at))
        return True
    return False


def _companions(
    seen: Anomaly, others: list[Anomaly], at: float, together_s: float
) -> list[Anomaly]:
    """The first few other subjects that were abnormal around the same time."""
    found: list[Anomaly] = []
    for other in others:
        slack = max(together_s, seen.step_s, other.step_s)
        overlap = (
            other.start <= (seen.end or at) + slack and seen.start <= (other.end or at) + slack
        )
        if overlap and other.subject != seen.subject:
            found.append(other)
            if len(found) == _COMPANIONS_SHOWN:
                break
    return found


def _finding(seen: Anomaly, spells: list[Anomaly], impacts: list[Anomaly]) -> Anomaly:
    level = _level(seen, corroborated=not all(_is_same_signal(seen, each) for each in impacts))
    if not seen.hurts:
        level = min(level, max(_level(impact, corroborated=False) for impact in impacts))
    return replace(seen, severity=SEVERITIES[level], spells=tuple(spells))


def _is_same_signal(one: Anomaly, other: Anomaly) -> bool:
    """Whether both measure the same requests, as a mean latency and its 95th percentile do."""
    a, b = one.metric, other.metric
    alike = (one.component, a.kind, a.volume) == (other.component, b.kind, b.volume)
    return alike and bool(a.volume) and a.name != b.name


def _level(seen: Anomaly, corroborated: bool) -> int:
    """An index into SEVERITIES. Critical takes a second signal that users feel."""
    for level, severity in enumerate(SEVERITIES):
        if severity == seen.metric.alert:
            return max(level - (seen.end is not None), 0)
    strong = seen.kind in ("threshold", "floor") or seen.strength >= _STRONG
    if seen.metric.kind == "traffic" and seen.kind == "cliff":
        strong |= seen.value < _MOST_LOST * seen.median
    overwhelming = seen.hurts and corroborated and seen.strength >= _OVERWHELMING
    return 1 + strong + overwhelming - (seen.end is not None)
