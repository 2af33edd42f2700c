"""Skills that could be used, and are not."""

from itertools import pairwise
from typing import NamedTuple

from twogate.base.times import WEEK
from twogate.judge.fleet.status import run_troubles
from twogate.judge.fleet.summary import summaries
from twogate.model.report import Anomaly
from twogate.model.rules import Rules
from twogate.model.runs import Fleet

# A skill has stopped being used after this long, or after three times its longest pause.
_UNUSED_S, _UNUSED_PAUSES, _FEWEST_USES = 2 * WEEK, 3, 3


class Unused(NamedTuple):
    skill: str
    last_used: float | None  # None: there is no run of it on record
    seen: Anomaly


def unused_skills(fleet: Fleet, rules: Rules, at: float) -> list[Unused]:
    """Those that have stopped being used, then those that are installed or enabled and never were.
    A skill that a person has disabled is neither."""
    unused = []
    for summary in summaries(fleet, rules, at):
        skill, history = summary.skill, summary.history
        if history.schedules and not summary.schedule.enabled:
            continue
        times = [run.ts for run in history.runs]
        silence = next((t for t in run_troubles(summary) if t and t.kind == "silent"), None)
        counted = skill in fleet.accuracies or (summary.counters and summary.counters.total_runs)
        if len(times) >= _FEWEST_USES and history.complete:
            pauses = sorted(later - earlier for earlier, later in pairwise(times))
            idle_s, usual_pause_s = at - times[-1], pauses[int(0.9 * len(pauses))]
            if silence or idle_s > max(_UNUSED_S, _UNUSED_PAUSES * usual_pause_s):
                seen = {"idle_s": idle_s, "runs": len(times), "used_s": times[-1] - times[0]}
                unused.append(
                    Unused(
                        skill, times[-1], summary.anomaly("silent", "disused", at, "low", **seen)
                    )
                )
        elif (
            not (times or summary.last or counted)
            and (since := fleet.installed.get(skill) or 0) <= at
        ):
            installed, age_s = skill in fleet.installed or None, at - since if since else None
            never = summary.anomaly("silent", "unused", at, installed=installed, age_s=age_s)
            unused.append(Unused(skill, None, silence or never))
    return sorted(unused, key=lambda each: -(each.last_used or 0))
