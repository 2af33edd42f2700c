"""Slow drift in scores, beside the plain "fell by 1 in 10 runs" rule.

python -m benchmarks.drift [--skills N]
"""

import statistics
import sys
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import DATA
from support.fleets import NOON, fleet, judge, scored, simulated_scores
from twogate.judge.fleet.history import histories
from twogate.judge.fleet.quality import Quality
from twogate.judge.fleet.summary import SkillSummary
from twogate.model.rules import Rules
from twogate.model.runs import Fleet
from twogate.sources.run_rows import read_runs

STEADY_RUNS = 30


def twogate_fires(scores):
    """Every quality rule."""
    return bool(judge(fleet(scored(scores)), NOON).findings)


def plain_rule_fires(scores):
    before, after = scores[-30:-10], scores[-10:]
    return len(before) >= 5 and statistics.mean(before) - statistics.mean(after) > 1


def first_alarm(fires, scores):
    """Runs after the 30 steady ones until the rule first fires; None if it never does."""
    counts = range(STEADY_RUNS + 1, len(scores) + 1)
    return next((count - STEADY_RUNS for count in counts if fires(scores[:count])), None)


def simulated(skills):
    sliding, steady = ([simulated_scores(seed, s) for seed in range(skills)] for s in (True, False))
    print(f"Of {skills} skills, two weeks after the slide ends (run 58), and over runs 31 to 58:\n")
    print("| Rule | Sliding, found at run 58 | Steady, found at run 58 ", end="")
    print(
        "| Sliding, ever found | Median runs to detect | Steady, ever found |\n" + "|---" * 6 + "|"
    )
    for name, fires in (("twogate", twogate_fires), ("fell by 1 in 10 runs", plain_rule_fires)):
        delays = [delay for scores in sliding if (delay := first_alarm(fires, scores))]
        ever = sum(first_alarm(fires, scores) is not None for scores in steady)
        print(
            f"| {name} | {sum(map(fires, sliding))} | {sum(map(fires, steady))} "
            f"| {len(delays)} | {statistics.median(delays):g} | {ever} |"
        )


def real():
    """The labels hold no quality incident, so each alarm counts as false."""
    scores, plain, alarms = 0, 0, []
    for path in sorted(DATA.glob("fleets/*/runs.jsonl")):
        for skill, history in histories(Fleet(tuple(read_runs(path, [])))).items():
            values, lapsing, falling = [], False, False
            for score in history.scores:
                values.append(score.score)
                lapses = Quality(SkillSummary(history, Rules(), score.ts)).lapses()
                if lapses and not lapsing:
                    alarms.append(f"{path.parent.name} {skill}: {lapses[0].evidence}")
                plain += plain_rule_fires(values) and not falling
                lapsing, falling = bool(lapses), plain_rule_fires(values)
            scores += len(values)
    print(f"\nOn {scores} real scores: {len(alarms)} alarms; the plain rule raises {plain}.")
    print("".join(f"- {alarm}\n" for alarm in alarms), end="")


@click.command(help=__doc__)
@click.option("--skills", default=100, help="Simulated skills of each kind.")
def main(skills):
    simulated(skills)
    if (DATA / "fleets").exists():
        real()


if __name__ == "__main__":
    main()
