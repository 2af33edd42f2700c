"""Running a skill several times on each input, marking the runs, and telling a gain from chance."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from statistics import median
from typing import TypeAlias

from twogate.base.text import counted
from twogate.healing.eval_checks import Eval
from twogate.healing.evals import EvalRunner
from twogate.healing.llm import Agent, NoAnswer, Waiting
from twogate.healing.output_checks import faults
from twogate.healing.runner import Runner, Setting, SkillRun, TriedSkill
from twogate.healing.score import grade
from twogate.home.files import read_home_files
from twogate.model.prices import cost_of, dollars
from twogate.model.runs import Score

SIGNIFICANT = 0.05 + 1e-9  # three failures against three passes is just enough

_RUNS_PRICED = 20
_PASS = 5  # counts for more than any difference in score


@dataclass(frozen=True)
class Mark:
    """How one run did."""

    run: SkillRun
    failure: str  # empty if it passed; else it completes "the skill ..."
    evals: Mapping[str, str] = field(default_factory=dict)  # the check that each fails, or ""
    score: Score | None = None

    @property
    def value(self) -> float:
        return _PASS * (not self.failure) + ((self.score and self.score.score) or 0)


Marks: TypeAlias = dict[Eval, list[Mark]]  # for each input


class Measurer:
    """Marks a skill's runs. Call `settle` before trusting the marks."""

    def __init__(self, runner: Runner, tried: TriedSkill) -> None:
        context = runner.context
        if isinstance(context.model, Agent) and context.writer.dry_run:
            context = replace(context, model=None)  # a dry run keeps no outputs to ask about again
        self.runner, self.tried, self.context = runner, tried, context
        self.judge = EvalRunner(tried.skill.name, context.model)

    def say_cost(self, runs: int) -> str:
        """Say on standard error what so many runs will cost, going by the latest real ones."""
        context, name = self.context, self.tried.skill.name
        prices = read_home_files(context.target.home).rules(context.target).prices
        latest = [run for run in context.fleet.runs if run.skill == name][-_RUNS_PRICED:]
        costs = [cost for run in latest if (cost := cost_of(run, prices))]
        said = f"Trying {name} takes {counted(runs, 'run')}. " + (
            f"At its usual {dollars(median(costs))} a run, that is {dollars(median(costs) * runs)}."
            if costs
            else "None of its runs has a cost on record, so the price is not known."
        )
        print(said, "Judging them may call the scoring model too.", file=sys.stderr, flush=True)
        return said

    def runs(self, files: Mapping[str, str], case: Eval, setting: Setting) -> list[SkillRun]:
        repeats = range(self.context.settings.runs)
        return [self.runner.skill(self.tried, files, case, setting, n) for n in repeats]

    def marks(self, files: Mapping[str, str], cases: Sequence[Eval], setting: Setting) -> Marks:
        return {c: [self._mark(c, run) for run in self.runs(files, c, setting)] for c in cases}

    def settle(self) -> None:
        """Raise Waiting or NoAnswer if any run could not be judged."""
        if self.judge.waiting:
            raise Waiting
        if self.judge.undecided:
            raise self.judge.undecided

    def _mark(self, case: Eval, run: SkillRun) -> Mark:
        skill = self.tried.skill
        if run.failure:
            return Mark(run, run.failure)
        # An input's own checks say what is wanted, which may well be a command that fails.
        if run.last_error and not case.checks:
            return Mark(run, f"ends on a failed command: {run.last_error}")
        if skill.scorable and not case.checks and (found := faults(run.output, skill)):
            return Mark(run, f"runs, but its output is poor. {found[0].reason}")
        specs = [case] if case.checks else [each for each in self.tried.evals if not each.prompt]
        work = (run.files, f"It was asked: {case.prompt}\n{run.steps}") if case.checks else ()
        evals = {spec.name: self.judge.mark(spec, run.output, *work).failure for spec in specs}
        failures = (f"runs, but the eval {name} fails {why}" for name, why in evals.items() if why)
        score = self._score(run.output) if skill.scorable and not self.tried.inputs else None
        return Mark(run, next(failures, ""), evals, score)

    def _score(self, output: str) -> Score | None:
        scoring = grade(self.context, self.tried.skill, output, "", self.context.at)
        self.judge.waiting |= scoring.outcome == "waiting"
        if scoring.unreachable:
            raise NoAnswer(scoring.why, unreachable=True)
        return scoring.score


def every(marks: Marks, cases: Iterable[Eval] | None = None) -> list[Mark]:
    """The marks of these inputs, or of all, in one list."""
    return [mark for case in (marks if cases is None else cases) for mark in marks[case]]


def passed(marks: Sequence[Mark]) -> int:
    return sum(not mark.failure for mark in marks)


def chance_of_gain(before: Marks, after: Marks) -> float:
    """How likely runs this good are if nothing changed: an exact permutation test.

    Runs are swapped only within an input, since some inputs are harder than others.
    """
    totals: Counter[float] = Counter({0: 1})
    for case, marks in after.items():
        values = [mark.value for mark in (*before[case], *marks)]
        sums, so_far = Counter(map(sum, combinations(values, len(marks)))), totals
        totals = Counter()
        for total, ways in so_far.items():
            totals.update({total + more: ways * count for more, count in sums.items()})
    seen = sum(mark.value for mark in every(after))
    return sum(ways for total, ways in totals.items() if total >= seen) / totals.total()
