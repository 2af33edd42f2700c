"""The backtest: a refresh at each midnight (UTC) and checks in between, seeing only the past."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import Protocol, get_args

import numpy as np

from twogate.base.errors import InputError, SourceError
from twogate.base.times import DAY, HOUR, MINUTE, duration, iso, iso_date
from twogate.detect.history import LearningHistory
from twogate.detect.pins import in_pinned_zone, with_pins
from twogate.detect.relearn import relearn_all
from twogate.detect.together import page_limits, past_moves
from twogate.home.files import HomeFiles, read_home_files
from twogate.home.targets import Target
from twogate.investigate.episodes import Listener, Timeline
from twogate.investigate.service_day import ServiceDay, replay_day
from twogate.judge.parts import baseline_of
from twogate.judge.prepare import extent
from twogate.judge.signals import Signal
from twogate.model.baseline import Baseline
from twogate.model.incident_rows import IncidentRow
from twogate.model.report import Report
from twogate.model.rules import Rules
from twogate.model.runs import Fleet
from twogate.model.series import Floats, Missing, Sensitivity, Series, Span
from twogate.monitor.causes import Surroundings
from twogate.monitor.check import Checked
from twogate.monitor.evaluate import conclude, look_around
from twogate.monitor.load import load, lookback_s
from twogate.monitor.refresh import Progress, starting_point

_BACKEND_PERIOD_S = 30 * DAY  # a file or a fleet is replayed from its start


class Operator(Protocol):
    """Stands in for a person who reviews the recorded incidents before each refresh."""

    def teach(self, learning: LearningHistory, at: float) -> LearningHistory: ...


@dataclass(frozen=True)
class Day:
    """The baselines that were in force from `start` until the next refresh."""

    start: float
    baselines: Mapping[str, Baseline]


@dataclass
class Replay:
    """One target's history, and what replaying it has given."""

    target: Target
    start: float
    end: float
    rules: Rules
    learning: LearningHistory
    written: Mapping[str, Baseline]  # of these, only the pins count
    series: Sequence[Series] = ()
    fleet: Fleet | None = None
    notes: list[str] = field(default_factory=list)
    pinned_paging: bool = False
    around: Surroundings = field(default_factory=Surroundings)
    timeline: Timeline = field(default_factory=Timeline)
    days: list[Day] = field(default_factory=list)
    sensitivities: dict[Sensitivity, Timeline] = field(default_factory=dict)  # when compared


def backtest(
    target: Target,
    start: float | None,
    end: float,
    every_s: float | None = None,
    *,
    home_files: HomeFiles | None = None,
    operator: Operator | None = None,
) -> Replay:
    """Replays one target by itself, up to its last sample or run."""
    replay = prepared(target, start, end, home_files=home_files)
    replay_together([replay], every_s, operator)
    return replay


def prepared(
    target: Target,
    start: float | None,
    end: float,
    *,
    to_end: bool = False,
    home_files: HomeFiles | None = None,
) -> Replay:
    """Loads a target's history. Unless `to_end`, it stops at the last sample or run."""
    home_files = home_files or read_home_files(target.home)
    rules, learning = home_files.rules(target), home_files.learning(target)
    written = {} if target.is_path else home_files.baselines.baselines(target.name)
    series, fleet, (first, last), notes = _load(target, start, end, learning, written)
    start, end = max(start or first, first), end if to_end else last
    if start > end:
        raise InputError(f"{target.name} has no data after {iso(last)}", "Give an earlier --from.")
    series = [in_pinned_zone(each, written.get(each.name)) for each in series]
    replay = Replay(target, start, end, rules, learning, written, series, fleet, notes)
    replay.pinned_paging = home_files.baselines.has_pinned_page_limits(target.name)
    if not fleet:
        signals = [Signal(each, None) for each in series]
        whole = Checked(target, Report(target.name, end, end - start), signals)
        replay.around = look_around(whole, (start - DAY, end))
        replay.notes += replay.around.notes
    return replay


def replay_together(
    replays: Sequence[Replay],
    every_s: float | None = None,
    operator: Operator | None = None,
    compare: bool = False,
    progress: Progress = lambda day, done: None,
) -> None:
    """Fills the timelines of one fleet, or of services that one command would check.

    With `compare`, services are also replayed at each sensitivity.
    """
    if replays[0].fleet:
        replay_today, shortest_s, compare = _replay_fleet, MINUTE, False
    else:
        replay_today, shortest_s = _replay_services, 1
    if every_s and every_s < shortest_s:
        remedy = "Give a longer one, such as 5m."
        raise InputError(f"--every is under {duration(shortest_s)}", remedy)
    passes = [replays, *(_at_each_sensitivity(replays) if compare else ())]
    start, end = min(each.start for each in replays), max(each.end for each in replays)
    for count, together in enumerate(passes):
        timelines = {each.target.name: each.timeline for each in together}
        listener = Listener(timelines, together[0].rules.check)
        for midnight in range(int(start // DAY * DAY), int(end) + 1, DAY):
            done = max(midnight - start, 0) / (end - start + DAY)
            progress(iso_date(midnight), (count + done) / len(passes))
            listener.reviewed = []
            for each in together:
                learning = _with_rows(each, list(listener.book.rows.values()))
                learning = operator.teach(learning, midnight) if operator else learning
                listener.reviewed += [r for r in learning.incidents if r.review != "unreviewed"]
                each.days.append(Day(midnight, _refreshed(each, learning, midnight)))
            replay_today(together, every_s or 0, listener)
    for each in replays:
        if each.series and not any(day.baselines for day in each.days):
            each.notes.append("there was never enough history, so only fixed limits were judged")


def _at_each_sensitivity(replays: Sequence[Replay]) -> Iterator[list[Replay]]:
    """Fills each replay's `sensitivities`, and yields the further replays that this needs."""
    for level in get_args(Sensitivity):
        others = list(replays)
        if any(s.metric.sensitivity != level for each in replays for s in each.series):
            for place, each in enumerate(replays):
                series = [
                    replace(s, metric=replace(s.metric, sensitivity=level)) for s in each.series
                ]
                others[place] = replace(each, series=series, timeline=Timeline(), days=[])
            yield others
        for each, other in zip(replays, others, strict=True):
            each.sensitivities[level] = other.timeline


def _with_rows(replay: Replay, rows: Sequence[IncidentRow]) -> LearningHistory:
    """Returns what a refresh knows: the home's incident rows, and the replay's own that are new."""
    stored = replay.learning.incidents
    own = [
        row
        for row in rows
        if row.healthcheck == replay.target.name
        and not any(
            old.subject == row.subject
            and old.start <= (row.end or inf)
            and row.start <= (old.end or inf)
            for old in stored
        )
    ]
    return replace(replay.learning, incidents=[*stored, *own])


def _refreshed(replay: Replay, learning: LearningHistory, midnight: float) -> dict[str, Baseline]:
    """Returns the baselines of a refresh at `midnight`, and keeps what it settled for the next."""
    before, baselines = replay.days[-1].baselines if replay.days else {}, {}
    begun = [each for each in replay.series if (each.times[:1] <= midnight).any()]
    olds = [starting_point(each, before) for each in begun]
    outcomes = relearn_all(begun, olds, learning, midnight - replay.rules.check.window_s, midnight)
    pairs = list(zip(begun, outcomes, strict=True))
    settled = {series.name: outcome.settled for series, outcome in pairs}
    replay.learning = replace(replay.learning.with_settled(settled), refreshed_at=midnight)
    for series, outcome in pairs:
        new = outcome.baseline
        if new and series.name not in before and series.name in replay.written:
            new = with_pins(replay.written[series.name], new)
        if new and not new.provisional:  # a check outgrows such a band within hours
            baselines[series.name] = new
    if not replay.pinned_paging:
        until = midnight - replay.rules.check.window_s
        moves = {s.name: past_moves(s, baselines.get(s.name), learning, until) for s in begun}
        replay.rules = replace(replay.rules, paging=page_limits(moves, baselines, learning, until))
    return baselines


def _replay_fleet(replays: Sequence[Replay], every_s: float, listener: Listener) -> None:
    from twogate.judge.fleet.quality import next_references
    from twogate.judge.fleet.verdict import judge_fleet

    (replay,) = replays
    assert replay.fleet
    target, fleet, day, rules = replay.target, replay.fleet, replay.days[-1], replay.rules
    known = rules.score_references if len(replay.days) > 1 else {}
    references = next_references(fleet, day.start, known, rules.skills)
    rules = replay.rules = replace(rules, score_references=references)
    for at in _ticks(replays, (), every_s or HOUR).tolist():
        report = judge_fleet(target.name, fleet, rules, at, rules.check.window_s)
        listener.hear(conclude([Checked(target, report, rules=rules)]).reports)


def _replay_services(replays: Sequence[Replay], every_s: float, listener: Listener) -> None:
    """Gives `listener` all that it would make of a check's reports at each tick of the day."""
    midnight = replays[0].days[-1].start
    window_s = max(listener.limits.window_s, every_s)  # a recording check covers the time between
    signals = []
    for each in replays:
        reach_s = lookback_s(each.target.healthcheck, each.rules, each.days[-1].baselines.values())
        signals.append(_signals(each, midnight - window_s - reach_s))
    ticks = _ticks(replays, [signal for own in signals for signal in own], every_s)
    days = [
        ServiceDay(each.target, own, each.rules, ticks, window_s)
        for each, own in zip(replays, signals, strict=True)
    ]
    replay_day(days, [each.around for each in replays], listener)


def _signals(replay: Replay, after: float) -> list[Signal]:
    day = replay.days[-1]
    todays = (series.between(after, day.start + DAY) for series in replay.series)
    return [
        Signal(s, baseline_of(s, day.baselines) if len(s) else day.baselines.get(s.name))
        for s in todays
    ]


def _ticks(replays: Sequence[Replay], signals: Sequence[Signal], every_s: float) -> Floats:
    midnight = replays[0].days[-1].start
    if every_s:
        first, stop = np.ceil(np.array([midnight, midnight + DAY]) / every_s)
        ticks = np.arange(first, stop) * every_s
    else:
        ticks = np.unique(np.concatenate([signal.series.times for signal in signals]))
    start, end = min(each.start for each in replays), max(each.end for each in replays)
    today = (ticks >= max(midnight, start)) & (ticks < midnight + DAY)
    return ticks[today & (ticks <= end)].astype(np.float64)


def _load(
    target: Target,
    start: float | None,
    end: float,
    learning: LearningHistory,
    written: Mapping[str, Baseline],
) -> tuple[list[Series], Fleet | None, Span, list[str]]:
    """Returns the series, the fleet if it is one, the span that can be replayed, and notes."""
    whole = target.is_fleet or target.healthcheck.source_type == "file"
    start = start or (0 if whole else end - _BACKEND_PERIOD_S)
    after = 0 if whole else start - learning.reach_s(target.healthcheck, written.values()) - 2 * DAY
    loaded = load(target, after, end, expected=written)
    (series, missing), fleet = loaded.split(), loaded.fleet
    if fleet is None:
        first, last = _span_or_refuse(target, extent(series), missing, end)
        notes = [*loaded.notes, *(f"{gap.subject} was left out: {gap.why}" for gap in missing)]
        return series, None, (max(first, start), last), notes
    span = (fleet.runs[0].ts, fleet.runs[-1].ts) if fleet.runs else None
    partial = "this fleet has no full run log, so the replay sees only the runs that are known"
    notes = [*loaded.notes, *([] if fleet.full_history else [partial])]
    return series, replace(fleet, counters={}), _span_or_refuse(target, span, missing, end), notes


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
