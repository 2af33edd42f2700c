"""What a report shows to be abnormal, as the moves that grouping and ranking take."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from twogate.judge.causes.moves import Move, Volumes, silence
from twogate.judge.signals import Signal
from twogate.model.report import UNFELT, Report

_PASSED = 0.8  # the least size of a move that passed a gate
_OUT_OF_ACTION = 2.5  # the size of being full or frozen, which no ratio measures


def moves_in(report: Report, signals: Sequence[Signal], place: int) -> list[Move]:
    """Return its findings, its Context that hurts nobody, and its components that have stopped."""
    return [*_anomalies(report, signals, place), *_silences(report, signals, place)]


def _anomalies(report: Report, signals: Sequence[Signal], place: int) -> Iterator[Move]:
    all_series = {signal.series.name: signal.series for signal in signals}
    volumes = Volumes(all_series.values())
    unfelt = (context for context in report.context if context.why in UNFELT and context.side)
    for seen in (*report.findings, *unfelt):
        # A slow rise, or one that began before the samples do, is too old to explain anything.
        too_old = seen.kind == "creep" or seen.measures.get("start_unseen")
        if too_old and not (seen.hurts and seen.passed):
            continue
        requests = volumes.mean(all_series[seen.subject], seen.start, seen.end or report.at)
        stopped = seen.kind in ("full", "filling") or seen.side == "frozen"
        seen = replace(seen, healthcheck=report.healthcheck)
        yield Move(seen, requests, _OUT_OF_ACTION if stopped else _PASSED, place)


def _silences(report: Report, all_signals: Sequence[Signal], place: int) -> Iterator[Move]:
    """Yield a move for each component whose series have all stopped, as it may be a cause."""
    heard = {reading.component for reading in report.readings}
    heard |= {finding.component for finding in report.findings}
    unknown = {each.subject for each in report.unknown}
    latest: dict[str, Signal] = {}
    for signal in sorted((s for s in all_signals if len(s.series)), key=_last_time):
        if signal.series.component not in heard and signal.series.name in unknown:
            latest[signal.series.component] = signal
    for signal in latest.values():
        if report.at - _last_time(signal) > 2 * signal.step_s + signal.lag_s:
            yield silence(signal.series, report.at, report.healthcheck, place)


def _last_time(signal: Signal) -> float:
    return float(signal.series.times[-1])
