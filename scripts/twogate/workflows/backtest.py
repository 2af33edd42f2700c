"""The backtest: a refresh at each midnight (UTC) and checks in between, seeing only the past."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from twogate import sources
from twogate.analysis.baseline import Baseline, ScoreReference
from twogate.analysis.prepare import extent
from twogate.analysis.relearn import Lessons, relearn
from twogate.analysis.replay import replay_checks
from twogate.analysis.rules import Rules
from twogate.analysis.settling import with_pins
from twogate.analysis.signals import Signal
from twogate.analysis.timeline import Timeline
from twogate.analysis.verdict import Report
from twogate.documents.baselines.rows import through_markdown
from twogate.errors import InputError, SourceError
from twogate.model import Fleet, Floats, Missing, Series, Span
from twogate.times import DAY, HOUR, MINUTE, duration, iso, iso_date
from twogate.workflows.fetching import fetch, lookback_s
from twogate.workflows.living import Living, read_living
from twogate.workflows.targets import Target, load_fleet

_BACKEND_PERIOD_S = 30 * DAY  # a file or a fleet is replayed from its start


class Operator(Protocol):
    """Stands in for a person who reads the reports and reviews incidents before each refresh."""

    def read(self, report: Report) -> None: ...

    def teach(self, lessons: Lessons, at: float) -> Lessons: ...


@dataclass(frozen=True)
class Day:
    """The baselines that were in force from `start` until the next refresh."""

    start: float
    baselines: Mapping[str, Baseline]


@dataclass
class Replay:
    target: Target
    start: float
    end: float
    timeline: Timeline
    series: Sequence[Series] = ()
    fleet: Fleet | None = None
    days: list[Day] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def backtest(
    target: Target,
    start: float | None,
    end: float,
    every_s: float | None = None,
    *,
    to_end: bool = False,
    living: Living | None = None,
    operator: Operator | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Replay:
    """Stops at the last sample or run, unless `to_end`: nothing is known of what came after."""
    living = living or read_living(target.home)
    rules, lessons = living.rules(target), living.lessons(target)
    if every_s and every_s < (shortest_s := MINUTE if target.is_fleet else 1):
        raise InputError(
            f"--every is under {duration(shortest_s)}", "Give a longer one, such as 5m."
        )
    loaded = (
        _load_fleet(target, end) if target.is_fleet else _load_service(target, start, end, lessons)
    )
    series, fleet, (first, last), notes = loaded
    start, end = max(start or first, first), end if to_end else last
    if start > end:
        raise InputError(f"{target.name} has no data after {iso(last)}", "Give an earlier --from.")
    timeline = Timeline(rules.check, reader=operator.read if operator else None)
    replay = Replay(target, start, end, timeline, series, fleet, notes=notes)
    written = {} if target.is_path else living.baselines.baselines(target.name)
    references: Mapping[str, ScoreReference] = {}
    for day in _refreshes(replay, written, lessons, rules, operator):
        progress(iso_date(day.start))
        reach_s = rules.check.window_s + lookback_s(
            target.healthcheck, rules, day.baselines.values()
        )
        after = 0 if fleet else day.start - reach_s
        signals = [
            Signal(s.between(after, day.start + DAY), day.baselines.get(s.name)) for s in series
        ]
        ticks = _ticks(signals, day.start, replay, every_s or (HOUR if fleet else 0))
        if fleet is None:
            replay_checks(target.name, signals, rules, ticks, replay.timeline)
        else:
            references = _replay_fleet(
                replay, fleet, signals, replace(rules, score_references=references), day, ticks
            )
    if series and not fleet and not any(day.baselines for day in replay.days):
        replay.notes.append("there was never a day of history, so only hard thresholds were judged")
    return replay


def _refreshes(
    replay: Replay,
    written: Mapping[str, Baseline],
    lessons: Lessons,
    rules: Rules,
    operator: Operator | None,
) -> Iterator[Day]:
    baselines: dict[str, Baseline] = {}
    for midnight in range(int(replay.start // DAY * DAY), int(replay.end) + 1, DAY):
        known = operator.teach(lessons, midnight) if operator else lessons
        replay.timeline.confirmed = known.confirmed
        before, baselines = baselines, {}
        for series in replay.series:
            old = before.get(series.name)
            new = relearn(series, old, known, midnight - rules.check.window_s, midnight).baseline
            if new and not old and series.name in written:
                new = with_pins(written[series.name], new)
            if new:
                baselines[series.name] = new if new is old else through_markdown(new, old)
        replay.days.append(Day(midnight, baselines))
        yield replay.days[-1]


def _ticks(signals: Sequence[Signal], midnight: float, replay: Replay, every_s: float) -> Floats:
    if every_s:
        ticks = (
            np.arange(np.ceil(midnight / every_s), np.ceil((midnight + DAY) / every_s)) * every_s
        )
    else:
        ticks = np.unique(np.concatenate([signal.series.times for signal in signals]))
    today = (ticks >= max(midnight, replay.start)) & (ticks < midnight + DAY)
    return ticks[today & (ticks <= replay.end)].astype(np.float64)


def _replay_fleet(
    replay: Replay, fleet: Fleet, signals: Sequence[Signal], rules: Rules, day: Day, ticks: Floats
) -> Mapping[str, ScoreReference]:
    """Returns the score references that the day's refresh left."""
    from twogate.analysis.fleet.judge import judge_fleet
    from twogate.analysis.fleet.quality import next_references

    old = rules.score_references
    rules = replace(rules, score_references=next_references(fleet, day.start, old, rules.skills))
    for at in ticks.tolist():
        replay.timeline.add(
            judge_fleet(replay.target.name, fleet, signals, rules, at, rules.check.window_s)
        )
    return rules.score_references


_Loaded = tuple[list[Series], Fleet | None, Span, list[str]]


def _load_service(target: Target, start: float | None, end: float, lessons: Lessons) -> _Loaded:
    source = sources.metric_source(target.healthcheck)
    whole = target.healthcheck.source_type == "file"
    start = start or (0 if whole else end - _BACKEND_PERIOD_S)
    after = 0 if whole else start - lessons.window_s - 2 * DAY
    fetched = list(fetch(source, target.healthcheck, after, end))
    series = [item for item in fetched if isinstance(item, Series)]
    missing = [item for item in fetched if isinstance(item, Missing)]
    first, last = _span_or_refuse(target, extent(series), missing, end)
    notes = [*source.notes, *(f"{gap.subject} was left out: {gap.why}" for gap in missing)]
    return series, None, (max(first, start), last), notes


def _load_fleet(target: Target, end: float) -> _Loaded:
    from twogate.analysis.fleet.series import skill_series

    fleet = load_fleet(target, end)
    span = (fleet.runs[0].ts, fleet.runs[-1].ts) if fleet.runs else None
    first, last = _span_or_refuse(target, span, fleet.missing, end)
    notes = list(fleet.notes)
    if not fleet.full_history:
        notes.append(
            "this fleet has no full run log, so the replay sees only the runs that are known"
        )
    return skill_series(fleet, end), replace(fleet, counters={}), (first, last), notes


def _span_or_refuse(
    target: Target, span: Span | None, missing: Sequence[Missing], end: float
) -> Span:
    for gap in missing:
        if gap.unreachable:
            raise SourceError(f"{target.name}: {gap.why}")
    if span is None:
        why = f" ({missing[0].why})" if missing else ""
        raise InputError(
            f"{target.name} has no data up to {iso(end)}{why}", "Check --from and --to."
        )
    return span
