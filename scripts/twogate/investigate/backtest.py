"""The backtest: a refresh at each midnight (UTC) and checks in between, seeing only the past."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Protocol, get_args

import numpy as np

from twogate.base.errors import InputError, SourceError
from twogate.base.git import git, top_level
from twogate.base.times import DAY, HOUR, MINUTE, duration, iso, iso_date
from twogate.detect.history import LearningHistory
from twogate.detect.pins import in_pinned_zone, with_pins
from twogate.detect.relearn import relearn_all
from twogate.home.baselines.reading import BaselinesFile
from twogate.home.chronic import ChronicFile
from twogate.home.files import HomeFiles, read_home_files
from twogate.home.locate import Home, is_home
from twogate.home.targets import Target
from twogate.investigate.episodes import Timeline
from twogate.judge.causes.incidents import Judged, join_reports
from twogate.judge.parts import baseline_of
from twogate.judge.prepare import extent
from twogate.judge.service import judge_service
from twogate.judge.signals import Signal, abnormal_times
from twogate.model.baseline import Baseline, ScoreReference
from twogate.model.report import Report
from twogate.model.rules import Rules
from twogate.model.runs import Fleet
from twogate.model.series import Floats, Missing, Sensitivity, Series, Span
from twogate.monitor.load import load, lookback_s
from twogate.monitor.refresh import Progress, starting_point

_BACKEND_PERIOD_S = 30 * DAY  # a file or a fleet is replayed from its start


def replay_checks(
    name: str, signals: Sequence[Signal], rules: Rules, ticks: Floats, timeline: Timeline
) -> None:
    """Leave `timeline` as if it had been given a check's report at every tick.

    A report can differ from the last only while something is abnormal or reported, or when an
    all-clear falls due. Signals with none of that are left out.
    """
    window_s = rules.check.window_s
    abnormal = [(signal, abnormal_times(signal, rules)) for signal in signals]
    due = np.zeros(len(ticks) + 1, dtype=bool)
    due[0] = True  # the bands have just changed
    lively = []
    for signal, times in abnormal:
        if len(times):
            length_s = -signal.window(0, window_s)[0]
            lively.append((signal, times.tolist(), length_s))
            due[ticks.searchsorted(times)] = True
    due_ticks = np.append(np.flatnonzero(due), len(ticks))
    by_name = {signal.series.name: signal for signal in signals}
    index = 0
    while index < len(ticks):
        at = float(ticks[index])
        names = {
            s.series.name for s, times, length_s in lively if _any_in(times, at - length_s, at)
        }
        names |= timeline.watched
        chosen = [s for subject, s in by_name.items() if subject in names] if names else []
        report = judge_service(name, chosen, (), rules, at, window_s)
        (report,) = join_reports([Judged(report, chosen)], rules.check.together_s)
        timeline.add(report)
        # Even a finding that has ended can be drawn out by a sample that would not pass alone.
        reported = report.findings or any(context.why == "chronic" for context in report.context)
        if reported or (chosen and report.unknown and timeline.watched):
            index += 1
            continue
        next_clear = int(ticks.searchsorted(timeline.next_change))
        next_due = int(due_ticks[due_ticks.searchsorted(index, side="right")])
        index = max(index + 1, min(next_due, next_clear))


def _any_in(times: Sequence[float], after: float, until: float) -> bool:
    return bisect_right(times, until) > bisect_right(times, after)


def other_home_files(against: str, home: Home | None) -> HomeFiles:
    """`against` is another home, a copy of `references/`, or a git revision of this home."""
    folder = Path(against)
    if is_home(folder):
        return read_home_files(Home(folder))
    if folder.name == "references" and is_home(folder.parent):
        return read_home_files(Home(folder.parent))
    remedy = "Name another home's folder, or a git revision such as HEAD."
    if home is None or against.startswith("-") or top_level(home.root) is None:
        raise InputError(f"'{against}' is not a home, and this one is in no git repository", remedy)
    try:
        revision = git(home.root, "rev-parse", "--verify", f"{against}^{{commit}}").strip()
    except SourceError:
        raise InputError(f"'{against}' is neither a home nor a revision", remedy) from None
    return HomeFiles(
        BaselinesFile(
            *_at_revision(home, home.baselines, revision, against),
            cache(
                lambda path: _at_revision(home, home.baselines.parent / path, revision, against)[0]
            ),
        ),
        ChronicFile(*_at_revision(home, home.chronic, revision, against)),
    )


def _at_revision(home: Home, path: Path, revision: str, name: str) -> tuple[str, str]:
    relative = path.relative_to(home.root).as_posix()
    exists = git(home.root, "ls-tree", revision, "--", relative)
    text = git(home.root, "cat-file", "blob", f"{revision}:./{relative}") if exists else ""
    return text.removeprefix("\ufeff"), f"{name}:{relative}"


class Operator(Protocol):
    """Stands in for a person who reads the reports and reviews incidents before each refresh."""

    def read(self, report: Report) -> None: ...

    def teach(self, learning: LearningHistory, at: float) -> LearningHistory: ...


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
    sensitivities: dict[Sensitivity, Timeline] = field(default_factory=dict)  # when compared


def backtest(
    target: Target,
    start: float | None,
    end: float,
    every_s: float | None = None,
    *,
    to_end: bool = False,
    home_files: HomeFiles | None = None,
    operator: Operator | None = None,
    compare: bool = False,
    progress: Progress = lambda day, done: None,
) -> Replay:
    """Stops at the last sample or run, unless `to_end`: nothing is known of what came after.

    With `compare`, a service is also replayed at each sensitivity.
    """
    home_files = home_files or read_home_files(target.home)
    rules, learning = home_files.rules(target), home_files.learning(target)
    if every_s and every_s < (shortest_s := MINUTE if target.is_fleet else 1):
        raise InputError(
            f"--every is under {duration(shortest_s)}", "Give a longer one, such as 5m."
        )
    written = {} if target.is_path else home_files.baselines.baselines(target.name)
    series, fleet, (first, last), notes = _load(target, start, end, learning, rules, written)
    start, end = max(start or first, first), end if to_end else last
    if start > end:
        raise InputError(f"{target.name} has no data after {iso(last)}", "Give an earlier --from.")
    series = [in_pinned_zone(each, written.get(each.name)) for each in series]
    timeline = Timeline(rules.check, reader=operator.read if operator else None)
    replay = Replay(target, start, end, timeline, series, fleet, notes=notes)
    replays = [replay, *(_at_each_sensitivity(replay) if compare and not fleet else ())]
    for count, each in enumerate(replays):
        references: Mapping[str, ScoreReference] = {}
        for day in _refreshes(each, written, learning, rules, operator):
            done = max(day.start - start, 0) / (end - start + DAY)
            progress(iso_date(day.start), (count + done) / len(replays))
            references = _replay_day(
                each, replace(rules, score_references=references), day, every_s
            )
    if series and not fleet and not any(day.baselines for day in replay.days):
        replay.notes.append("there was never a day of history, so only hard thresholds were judged")
    return replay


def _at_each_sensitivity(replay: Replay) -> Iterator[Replay]:
    """Fills `replay.sensitivities`, and yields the replays that this needs beside itself."""
    for level in get_args(Sensitivity):
        if all(each.metric.sensitivity == level for each in replay.series):
            replay.sensitivities[level] = replay.timeline
            continue
        series = [replace(s, metric=replace(s.metric, sensitivity=level)) for s in replay.series]
        timeline = replay.sensitivities[level] = Timeline(replay.timeline.limits)
        yield Replay(replay.target, replay.start, replay.end, timeline, series)


def _refreshes(
    replay: Replay,
    written: Mapping[str, Baseline],
    learning: LearningHistory,
    rules: Rules,
    operator: Operator | None,
) -> Iterator[Day]:
    baselines: dict[str, Baseline] = {}
    for midnight in range(int(replay.start // DAY * DAY), int(replay.end) + 1, DAY):
        known = operator.teach(learning, midnight) if operator else learning
        replay.timeline.confirmed = known.confirmed
        before, baselines = baselines, {}
        begun = [each for each in replay.series if (each.times[:1] <= midnight).any()]
        olds = [starting_point(each, before) for each in begun]
        outcomes = relearn_all(begun, olds, known, midnight - rules.check.window_s, midnight)
        pairs = list(zip(begun, outcomes, strict=True))
        learning = learning.with_settled({each.name: outcome.settled for each, outcome in pairs})
        learning = replace(learning, refreshed_at=midnight)
        for series, outcome in pairs:
            new = outcome.baseline
            if new and series.name not in before and series.name in written:
                new = with_pins(written[series.name], new)
            if new:
                baselines[series.name] = new
        replay.days.append(Day(midnight, baselines))
        yield replay.days[-1]


def _replay_day(
    replay: Replay, rules: Rules, day: Day, every_s: float | None
) -> Mapping[str, ScoreReference]:
    """Returns the score references that the day's refresh left."""
    target, fleet, window_s = replay.target, replay.fleet, rules.check.window_s
    reach_s = window_s + lookback_s(target.healthcheck, rules, day.baselines.values())
    todays = [
        s.between(0 if fleet else day.start - reach_s, day.start + DAY) for s in replay.series
    ]
    signals = [
        Signal(s, baseline_of(s, day.baselines) if len(s) else day.baselines.get(s.name))
        for s in todays
    ]
    ticks = _ticks(signals, day.start, replay, every_s or (HOUR if fleet else 0))
    if fleet is None:
        replay_checks(target.name, signals, rules, ticks, replay.timeline)
        return {}
    from twogate.judge.fleet.quality import next_references
    from twogate.judge.fleet.verdict import judge_fleet

    references = next_references(fleet, day.start, rules.score_references, rules.skills)
    rules = replace(rules, score_references=references)
    for at in ticks.tolist():
        replay.timeline.add(judge_fleet(target.name, fleet, signals, rules, at, window_s))
    return references


def _ticks(signals: Sequence[Signal], midnight: float, replay: Replay, every_s: float) -> Floats:
    if every_s:
        ticks = (
            np.arange(np.ceil(midnight / every_s), np.ceil((midnight + DAY) / every_s)) * every_s
        )
    else:
        ticks = np.unique(np.concatenate([signal.series.times for signal in signals]))
    today = (ticks >= max(midnight, replay.start)) & (ticks < midnight + DAY)
    return ticks[today & (ticks <= replay.end)].astype(np.float64)


def _load(
    target: Target,
    start: float | None,
    end: float,
    learning: LearningHistory,
    rules: Rules,
    written: Mapping[str, Baseline],
) -> tuple[list[Series], Fleet | None, Span, list[str]]:
    """The series, the fleet if it is one, the span that can be replayed, and notes."""
    whole = target.is_fleet or target.healthcheck.source_type == "file"
    start = start or (0 if whole else end - _BACKEND_PERIOD_S)
    after = 0 if whole else start - learning.reach_s(target.healthcheck, written.values()) - 2 * DAY
    loaded = load(target, after, end, expected=written, limits=rules.skills)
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
