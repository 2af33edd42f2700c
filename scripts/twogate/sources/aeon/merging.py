"""One list of runs from several records of them, with none doubled."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from twogate.analysis.fleet.history import SCORING_LAG_S
from twogate.model import Run, Score, TokenUse
from twogate.times import MINUTE

_CLOCK_SLACK_S = MINUTE


def with_logged(runs: Iterable[Run], logged: Iterable[Run]) -> list[Run]:
    """Our own log may remember what the state has since overwritten, such as a duration."""
    merged = {(run.skill, run.ts, run.status): run for run in runs}
    from_github = []
    for run in logged:
        key = run.skill, run.ts, run.status
        if run.run_id:
            from_github.append(run)
        elif key not in merged or merged[key].duration_s is None:
            merged[key] = run
    return with_workflow_runs(merged.values(), from_github)


def with_workflow_runs(runs: Iterable[Run], workflow_runs: Iterable[Run]) -> list[Run]:
    """Add those that recorded no outcome. One that did wrote it between its start and its end."""
    merged = list(runs)
    known = {(run.run_id, run.attempt) for run in merged if run.run_id}
    unclaimed = _times(run for run in merged if not run.run_id)
    for run in sorted(workflow_runs, key=lambda run: run.ts):
        if (run.run_id, run.attempt) in known:
            continue
        times = unclaimed[run.skill]
        index = bisect_left(times, run.ts - (run.duration_s or 0))
        if index < len(times) and times[index] <= run.ts + _CLOCK_SLACK_S:
            del times[index]
        else:
            merged.append(run)
    return merged


def with_latest(runs: Iterable[Run], latest: Iterable[Run]) -> list[Run]:
    """Add the runs known only by their start, if no outcome is on record from then on."""
    merged = list(runs)
    times = _times(merged)
    return merged + [run for run in latest if all(ts < run.ts for ts in times[run.skill][-1:])]


def with_details(
    runs: list[Run], scores: Iterable[Score], token_use: Iterable[TokenUse]
) -> list[Run]:
    """Put each score on the success recorded just after it, and tokens on theirs."""
    successes = _times(run for run in runs if run.status == "success")
    details: dict[tuple[str, float], Run] = {}
    by_time = {(run.skill, run.ts): run for run in runs if run.status == "success"}
    for score in scores:
        times = successes[score.skill]
        index = bisect_left(times, score.ts)
        if index < len(times) and times[index] - score.ts <= SCORING_LAG_S:
            key = score.skill, times[index]
            details[key] = replace(by_time[key], score=score.score, flags=score.flags)
    for use in token_use:
        if (key := (use.skill, use.ts)) in by_time:
            details[key] = replace(
                details.get(key, by_time[key]),
                input_tokens=use.input_tokens,
                output_tokens=use.output_tokens,
                model=use.model,
            )
    return [details.get((r.skill, r.ts), r) if r.status == "success" else r for r in runs]


def _times(runs: Iterable[Run]) -> dict[str, list[float]]:
    times = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.ts):
        times[run.skill].append(run.ts)
    return times
