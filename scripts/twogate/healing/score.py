"""`score`: keep each new output, check it without a model, and have a model grade what passes."""

from dataclasses import replace

from twogate.base.errors import InputError
from twogate.base.secrets import mask
from twogate.base.text import one_line
from twogate.base.times import MINUTE, iso
from twogate.healing.context import HealingContext
from twogate.healing.llm import Agent, NoAnswer, Waiting, ask
from twogate.healing.llm.choosing import NO_MODEL
from twogate.healing.llm.prompts import score_request
from twogate.healing.output_checks import faults, start_and_end, steers
from twogate.healing.results import Scoring
from twogate.healing.skill_file import Skill
from twogate.home.feedback.eval_results import eval_files
from twogate.home.feedback.kept_outputs import (
    KeptOutput,
    keep_output,
    kept_outputs,
    latest_output,
    output_places,
    read_output,
)
from twogate.home.feedback.scores import GOOD_SCORE, UNGRADED, append_score, read_scores, score_file
from twogate.judge.fleet.history import SCORING_LAG_S, histories
from twogate.model.runs import Run, Score

_KEPT_CHARACTERS = 200_000
_GOOD_KEPT = 2


def score_fleet(context: HealingContext, *, again: bool = False) -> list[Scoring]:
    """Score every skill that has an output. A damaged file stops only its own skill."""
    scorings = []
    for name in context.names():
        try:
            if not (path := latest_output(context.target, name)):
                scorings += _score_answers(context, name, again)
            elif _is_disabled(context, name):
                scorings.append(Scoring(name, "skipped", why="it is disabled"))
            else:
                scorings.append(_score(context, name, read_output(path), again, found=True))
        except InputError as error:
            scorings.append(Scoring(name, "error", why=str(error)))
    return scorings


def score_skill(
    context: HealingContext, name: str, output: str | None, *, again: bool = False
) -> list[Scoring]:
    """Score `output` or, with none, the skill's latest output or its answers in transcripts."""
    context.require(name)
    if output is not None:
        return [_score(context, name, output, again, found=False)]
    if path := latest_output(context.target, name):
        return [_score(context, name, read_output(path), again, found=True)]
    if scorings := _score_answers(context, name, again):
        return scorings
    places = " or ".join(output_places(context.target, name)[1])
    remedy = "Pass --output FILE, or set 'outputs' under [score]."
    raise InputError(f"there is no output of {name} at {places}", remedy)


def _score_answers(context: HealingContext, name: str, again: bool) -> list[Scoring]:
    """Score the last message of each of the skill's latest runs in an agent's transcripts."""
    answered = (run for run in context.fleet.runs if run.skill == name and run.answer.strip())
    runs = {int(run.ts): run for run in answered if run.status in ("success", "partial")}
    scorings = [
        _score(context, name, runs[ts].answer, again, found=False, run=runs[ts])
        for ts in sorted(runs)[-context.settings.keep :]
    ]
    # One line is enough for those that were scored before, or that no model is there to score.
    news = [each for each in scorings if each.score and each.score.reason != UNGRADED]
    return news or scorings[-1:]


def _score(
    context: HealingContext,
    name: str,
    output: str,
    again: bool,
    *,
    found: bool,
    run: Run | None = None,
) -> Scoring:
    """Keep and score an output. `found`: nobody handed it to us. `run` gave it, if known."""
    skill = context.skill(name)
    opted_out = Scoring(name, "skipped", why="it has scorable: false")
    if not skill.scorable and not eval_files(context.memory, name):
        return opted_out
    text = start_and_end(mask(output), _KEPT_CHARACTERS)
    history = read_scores(score_file(context.memory, name))
    # An output is known by its time, so those that come within one second are spread out.
    earlier = kept_outputs(context.memory, name, context.at + MINUTE)
    ts = _written_at(context, name, earlier) if found else context.at
    if run:
        ts, earlier = int(run.ts), []  # an agent may rightly give two people the same answer
    elif earlier and _is_kept(context, name, text, earlier[-1], found):
        ts = earlier.pop().ts
    elif earlier:
        ts = max(ts, earlier[-1].ts + 1)
    # The last good outputs outlive a long run of bad ones: a drafted eval has to pass on them.
    spared = [old.ts for old in history if (old.score or 0) >= GOOD_SCORE][-_GOOD_KEPT:]
    keep_output(context.memory, name, ts, text, context.settings.keep, context.writer, spared)
    if not skill.scorable:
        return opted_out
    if not again and (given := _score_given(context, name, history, ts, found)):
        return Scoring(name, "skipped", why=f"this output was scored at {iso(given.ts)}")
    scoring = grade(
        context, skill, text, earlier[-1].text() if earlier else "", ts, run.prompt if run else ""
    )
    kept_score = any(old.ts == ts and old.score is not None for old in history)
    if scoring.score and not (kept_score and scoring.score.score is None):
        append_score(context.memory, scoring.score, context.writer)
    which = f"This is the run of {iso(ts)}. " if run else ""
    return replace(scoring, note=(which + _change_of_scorer(history, scoring.score)).strip())


def _is_disabled(context: HealingContext, name: str) -> bool:
    history = histories(context.fleet).get(name)
    if history is None:  # aeon runs only what `aeon.yml` lists
        return context.target.healthcheck.source_type == "aeon"
    schedule = history.schedule(context.at)
    return schedule is not None and not schedule.enabled


def _written_at(context: HealingContext, name: str, kept: list[KeptOutput]) -> float:
    """When a found output was written: at the last run, unless that run's is kept already.

    A file's own time is no guide, since a checkout gives every file the time of the checkout.
    """
    history = histories(context.fleet).get(name)
    ran_at = history.outcomes[-1].ts if history and history.outcomes else context.at
    is_newer = kept and kept[-1].ts >= ran_at - SCORING_LAG_S
    return context.at if is_newer or context.at - ran_at <= SCORING_LAG_S else int(ran_at)


def _is_kept(context: HealingContext, name: str, text: str, last: KeptOutput, found: bool) -> bool:
    """Whether this is the output last kept, and not a new run that said the same."""
    if last.text().strip() != text.strip():
        return False
    ran_at = _last_success(context, name)
    if ran_at is None and found:
        return True
    return (ran_at or context.at) <= last.ts + SCORING_LAG_S


def _score_given(
    context: HealingContext, name: str, history: list[Score], ts: float, found: bool
) -> Score | None:
    """The score that this output has already: ours, or the fleet's own for its run."""
    ran_at = _last_success(context, name) if found else None
    ours = {kept.ts for kept in kept_outputs(context.memory, name, context.at)}
    for score in reversed(history):
        theirs = ran_at and score.ts not in ours and abs(score.ts - ran_at) <= SCORING_LAG_S
        if score.score is not None and (score.ts == ts or theirs):
            return score
    return None


def _last_success(context: HealingContext, name: str) -> float | None:
    history = histories(context.fleet).get(name)
    runs = history.outcomes if history else ()
    return max((run.ts for run in runs if run.status == "success"), default=None)


def grade(
    context: HealingContext, skill: Skill, text: str, previous: str, ts: float, prompt: str = ""
) -> Scoring:
    """Grade an output, and record nothing. `previous` is the output of the run before."""
    name, model = skill.name, context.model
    if found := faults(text, skill, previous):
        flags, reason = tuple(f.flag for f in found), " ".join(f.reason for f in found)
        return Scoring(name, "scored", Score(name, ts, found[0].score, flags, reason))
    if model is None:
        why = f"it passed the checks that need no model, but {NO_MODEL}"
        return Scoring(name, "unscored", Score(name, ts, None, (), UNGRADED), why)
    try:
        answer = ask(model, score_request(skill, text, prompt))
        if answer["score"] >= GOOD_SCORE and "empty_output" in answer["flags"]:
            raise NoAnswer(f"it gave {answer['score']} to an output that it called empty")
    except Waiting:
        return Scoring(name, "waiting", why="it awaits your answer")
    except NoAnswer as failure:
        if isinstance(model, Agent):
            raise InputError(failure.reason, "Fix the answer and run again.") from None
        unscored = Score(name, ts, None, (), failure.reason, model.name)
        return Scoring(name, "unscored", unscored, failure.reason, unreachable=failure.unreachable)
    flags = (*dict.fromkeys(answer["flags"]), *["steers_scorer"] * steers(text))
    # Scores by a new rubric cannot be compared with the old ones, any more than a new model's.
    scorer = model.name + " with the drafted rubric" * skill.rubric_was_drafted
    reason = one_line(mask(answer["reason"]), 300)
    return Scoring(name, "scored", Score(name, ts, answer["score"], flags, reason, scorer))


def _change_of_scorer(history: list[Score], new: Score | None) -> str:
    before = [old.scorer for old in history if old.scorer and old.score is not None]
    if new and new.score is not None and new.scorer and before and before[-1] != new.scorer:
        return f"The scorer changed from {before[-1]} to {new.scorer}."
    return ""
