"""A service's report: its findings, context and unknowns. `evaluate` groups them."""

from collections.abc import Sequence
from dataclasses import replace

from twogate.judge.gates import judge_signals
from twogate.judge.paging import Paging
from twogate.judge.signals import Signal
from twogate.judge.unknown import excused, frozen_components, only_zeros, unscraped
from twogate.model.report import Anomaly, Report, Unknown
from twogate.model.rules import Rules
from twogate.model.series import Missing


def judge_service(
    name: str,
    signals: Sequence[Signal],
    missing: Sequence[Missing],
    rules: Rules,
    at: float,
    window_s: float,
    paging: Paging | None = None,
) -> Report:
    """Judges the signals. A caller that leaves out the quiet ones gives the `paging` of all."""
    judged = judge_signals(signals, rules, at, window_s, paging or Paging(signals, rules))
    blind = {each.subject: each for each in unscraped(signals, at)}
    judged.readings = [each for each in judged.readings if each.subject not in blind]
    unknown = [
        Unknown(g.subject, g.why, g.component, "" if g.unreachable else "stopped") for g in missing
    ]
    unknown += ({each.subject: each for each in judged.unknown} | blind).values()
    window = at - window_s, at
    replaced = excused(unknown, signals, judged.readings, window) if unknown else set()
    unknown = [each for each in unknown if each.subject not in replaced]
    reported = {each.subject for each in unknown} | {each.subject for each in judged.findings}
    frozen = {u.subject: u for u in frozen_components(signals, at, window_s)}
    unknown += [each for each in frozen.values() if each.subject not in reported]
    if not (unknown or judged.readings or judged.findings):
        is_new = any(signal.scrapes is not None and not len(signal.series) for signal in signals)
        unknown.append(
            Unknown(name, signals[0].why_no_baseline if is_new else "no metric could be judged")
        )
    elif not (unknown or judged.findings) and (why := only_zeros(signals, window)):
        unknown.append(Unknown(name, why))
    return Report(
        name,
        at,
        window_s,
        tuple(_ended(f, signals, at) if f.subject in replaced else f for f in judged.findings),
        context=tuple(each for each in judged.context if each.subject not in frozen),
        unknown=tuple(unknown),
        readings=tuple(judged.readings),
    )


def _ended(finding: Anomaly, signals: Sequence[Signal], at: float) -> Anomaly:
    """The trouble of a pod that has been replaced is over."""
    signal = next(signal for signal in signals if signal.series.name == finding.subject)
    signal = signal.recent or signal
    end = float(signal.series.between(0, at).times[-1]) + signal.step_s
    return replace(finding, end=end, spells=()) if finding.end is None and end < at else finding
