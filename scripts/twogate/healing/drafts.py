"""`evals --draft`: write the evals and rubrics that are missing, for a person to accept.

An eval is drafted when two recent outputs scored poorly, or an issue is open, and no eval fails
on the output in question. It is kept only if it fails on the bad outputs and passes on good ones.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from twogate.base.errors import InputError, did_you_mean
from twogate.base.reading import shown
from twogate.base.secrets import mask
from twogate.base.text import counted, one_line
from twogate.base.times import iso
from twogate.healing.context import HealingContext
from twogate.healing.eval_checks import LINK, Check, Eval, list_items
from twogate.healing.eval_file import eval_text, read_eval, rubric_text, skill_creators_evals
from twogate.healing.evals import EvalRunner, eval_name, parse_checks
from twogate.healing.llm import NoAnswer, Waiting, ask
from twogate.healing.llm.choosing import NO_MODEL
from twogate.healing.llm.prompts import draft_request, rubric_request
from twogate.healing.repair_log import RepairLog
from twogate.healing.results import Draft
from twogate.healing.runner import digest
from twogate.healing.triage import went_wrong
from twogate.home.feedback import eval_results
from twogate.home.feedback.kept_outputs import KeptOutput, kept_outputs
from twogate.home.feedback.scores import GOOD_SCORE
from twogate.judge.fleet.history import SCORING_LAG_S, histories
from twogate.judge.fleet.quality import DatedScore, given_scores
from twogate.model.issue import Issue

RUBRIC = "rubric"

_EXAMPLES = 3  # of each kind
_LATEST_SCORES = 10
_RUBRICS_A_RUN = 3  # a person has to read each
_TRIES = 2
_HANDLED = Check("judge", "It does what the prompt asks, and nothing failed")
# Issues of these categories are about what a skill wrote, and not about a run that failed.
_ABOUT_OUTPUT = ("quality-regression", "output-format", "prompt-bug")


@dataclass(frozen=True)
class _Case:
    """Outputs that an eval ought to tell apart, newest first."""

    origin: str  # completes "drafted because ..."
    complaints: tuple[str, ...]
    bad: tuple[KeptOutput, ...]
    good: tuple[KeptOutput, ...]


def draft_missing(context: HealingContext, only: str = "") -> list[Draft]:
    """Draft what each skill lacks. A damaged file stops only its own skill."""
    issues = [issue for issue in RepairLog(context).issues.values() if issue.is_open]
    drafts: list[Draft] = []
    for name in [context.require(only)] if only else context.names():
        asked = sum(request.purpose == RUBRIC for request in context.requests)
        rubrics = asked + sum(draft.name == RUBRIC for draft in drafts)
        writers = [_draft_inputs, _draft_eval, *[_draft_rubric] * (rubrics < _RUBRICS_A_RUN)]
        for write in writers:
            try:
                drafts += write(context, name, issues, bool(only))
            except Waiting:
                continue
            except NoAnswer as failure:
                drafts.append(Draft(name, "", "none", failure.reason, unreachable=True))
                return drafts
            except InputError as error:
                drafts.append(Draft(name, "", "error", str(error)))
    return drafts


def waiting_drafts(context: HealingContext, only: str = "") -> list[Draft]:
    drafts = []
    for skill in [only] if only else context.names():
        for name, path in _files(context, skill).items():
            try:
                if eval_results.status_of(path) == "proposed":
                    unused = "it is not used until you accept it"
                    drafts.append(Draft(skill, name, "proposed", unused, shown(path)))
            except InputError as error:
                if name == RUBRIC:  # an eval's fault is reported when the evals are run
                    drafts.append(Draft(skill, name, "error", str(error)))
    return drafts


def decide(context: HealingContext, skill: str, name: str, status: str) -> Draft:
    """Accept or reject a draft. A rejected file stays, so that it is not drafted again."""
    files = _files(context, context.require(skill))
    if name not in files:
        raise InputError(f"{skill} has no draft called '{name}'", did_you_mean(name, files))
    eval_results.set_status(files[name], status, context.writer)
    use = "outputs are graded by it from now on" if name == RUBRIC else "it is run from now on"
    detail = use if status == "accepted" else "it is not used, and will not be drafted again"
    return Draft(skill, name, status, detail, shown(files[name]))


def _files(context: HealingContext, skill: str) -> dict[str, Path]:
    files = {path.stem: path for path in eval_results.eval_files(context.memory, skill)}
    rubric = eval_results.rubric_file(context.memory, skill)
    return files | ({RUBRIC: rubric} if rubric.exists() else {})


def _create(context: HealingContext, path: Path, text: str) -> None:
    """Write a draft, unless a person has made that file in the meantime."""
    context.writer.update(path, lambda existing: existing or text)


def _draft_rubric(context: HealingContext, name: str, _: list[Issue], named: bool) -> list[Draft]:
    """Draft a rubric for a skill that has none, if it was named or `score` has seen it."""
    skill, path = context.skill(name), eval_results.rubric_file(context.memory, name)
    in_use = named or kept_outputs(context.memory, name, context.at)
    if skill.rubric or path.exists() or not (skill.scorable and skill.body.strip() and in_use):
        return []
    if context.model is None:
        return [Draft(name, RUBRIC, "none", f"it has no rubric, and {NO_MODEL}")]
    try:
        written = ask(context.model, rubric_request(skill))["criteria"]
    except NoAnswer as failure:
        if failure.unreachable:
            raise
        return [Draft(name, RUBRIC, "none", failure.reason)]
    lines = (one_line(mask(each), 300).removeprefix("- ") for each in written)
    criteria = tuple(dict.fromkeys(filter(None, lines)))
    if not criteria:
        return [Draft(name, RUBRIC, "none", "the model gave no criteria")]
    _create(context, path, rubric_text(name, criteria))
    return [Draft(name, RUBRIC, "drafted", "its SKILL.md has no rubric", shown(path), criteria)]


def _draft_inputs(context: HealingContext, name: str, _: list[Issue], __: bool) -> list[Draft]:
    """Draft the prompts of the latest runs that went badly as inputs, each prompt once."""
    history, folder = histories(context.fleet).get(name), context.folder_of(name)
    if not history or not (runs := [run for run in history.outcomes if run.prompt]):
        return []
    existing = [*map(read_eval, eval_results.eval_files(context.memory, name))]
    known = {
        one_line(e.prompt) for e in [*existing, *(skill_creators_evals(folder) if folder else ())]
    }
    poor = {
        s.ts: s.reason for s in given_scores(history.scores, context.at) if s.value < GOOD_SCORE
    }
    drafts: list[Draft] = []
    for run in reversed(runs[-_LATEST_SCORES:]):
        again = "it was run again at once" * run.run_again
        why = run.error if went_wrong(run) else poor.get(int(run.ts), again)
        if why and (prompt := one_line(mask(run.prompt))) not in known and len(drafts) < _EXAMPLES:
            known.add(prompt)
            path = eval_results.eval_file(context.memory, name, f"input-{digest(prompt)[:6]}")
            made = Eval(path.stem, f"It handles {one_line(prompt, 80)}", (_HANDLED,), prompt=prompt)
            origin = f"the run of {iso(run.ts)} went badly: {one_line(mask(why), 200)}"
            if not path.exists():
                _create(context, path, eval_text(made, [origin[0].upper() + origin[1:]]))
                lines = (f"Prompt: {prompt}", f"Checks {_HANDLED}")
                drafts.append(Draft(name, path.stem, "drafted", origin, shown(path), lines))
    return drafts


def _draft_eval(context: HealingContext, name: str, issues: list[Issue], _: bool) -> list[Draft]:
    if not (case := _case(context, name, issues)):
        return []
    runner = EvalRunner(name, context.model, eval_results.read_verdicts(context.memory, name))
    try:
        return _draft_for(context, runner, case)
    finally:
        eval_results.save_verdicts(context.memory, name, runner.verdicts, context.writer)


def _draft_for(context: HealingContext, runner: EvalRunner, case: _Case) -> list[Draft]:
    name, newest = runner.skill, case.bad[0].text()
    existing = eval_results.eval_files(context.memory, name)
    if any(
        runner.mark(spec, newest).failure for spec in map(read_eval, existing) if not spec.prompt
    ):
        return []
    if not case.good:
        why = "but no good output is kept to try an eval on"
        return [Draft(name, "", "none", f"{case.origin}, {why}")]
    refusals: list[str] = []
    for made in _candidates(context, name, case, refusals):
        try:
            proof = _proof(runner, made, case)
        except ValueError as refusal:
            refusals.append(f"{'; '.join(map(str, made.checks))}: {refusal}")
            continue
        path = eval_results.eval_file(context.memory, name, made.name)
        if path.exists() or made.name == RUBRIC:
            path = path.with_stem(f"{made.name}-{len(existing) + 1}")
        why_drafted = [f"{case.origin[0].upper()}{case.origin[1:]}", *proof]
        _create(context, path, eval_text(made, why_drafted))
        lines = (*(f"Checks {check}" for check in made.checks), *proof)
        return [Draft(name, path.stem, "drafted", case.origin, shown(path), lines)]
    why = "no check was found that fails on the bad outputs and passes on the good ones"
    hint = f"; {NO_MODEL}" if context.model is None else f". The model's first try: {refusals[0]}"
    return [Draft(name, "", "none", f"{case.origin}, but {why}{hint}")]


def _case(context: HealingContext, name: str, issues: Sequence[Issue]) -> _Case | None:
    history = histories(context.fleet).get(name)
    kept = kept_outputs(context.memory, name, context.at)[::-1]
    if not history or not kept:
        return None
    marks = given_scores(history.scores, context.at)
    scores = {output: mark for output in kept if (mark := _score_of(output, marks))}
    good = [output for output, mark in scores.items() if mark.value >= GOOD_SCORE]
    # A merged repair has dealt with the outputs before it.
    recent = [o for o in kept[:_LATEST_SCORES] if o.ts > history.restarted(context.at)]
    bad = [output for output in recent if output in scores and output not in good]
    about = (i for i in issues if name in i.affected_skills and _is_about_output(i))
    if len(bad) > 1:
        origin = f"{len(bad)} outputs scored poorly, the latest because: {scores[bad[0]].reason}"
        complaints = [scores[output].reason or ", ".join(scores[output].flags) for output in bad]
    elif issue := next(about, None):
        origin = f"{issue.id} is open: {issue.title}"
        complaints = [issue.title, issue.root_cause, *(scores[output].reason for output in bad)]
        # With no poor score to go by, the issue is about the last output before it was filed.
        filed_about = [output for output in recent if output.ts <= (issue.detected_at or 0)][:1]
        bad = bad or filed_about
        unscored = [o for o in kept if bad and o.ts < bad[-1].ts and o not in scores]
        good = [output for output in good if output not in bad] or unscored
    else:
        return None
    said = tuple(dict.fromkeys(filter(None, complaints)))
    origin = one_line(mask(origin), 300).rstrip(".: ")
    return _Case(origin, said, tuple(bad[:_EXAMPLES]), tuple(good[:_EXAMPLES])) if bad else None


def _score_of(output: KeptOutput, marks: Sequence[DatedScore]) -> DatedScore | None:
    """The score that was given at about the output's time, if any."""
    nearest = min(marks, key=lambda mark: abs(mark.ts - output.ts), default=None)
    return nearest if nearest and abs(nearest.ts - output.ts) <= SCORING_LAG_S else None


def _is_about_output(issue: Issue) -> bool:
    return issue.category in _ABOUT_OUTPUT or issue.text("kind") == "quality"


def _candidates(
    context: HealingContext, name: str, case: _Case, refusals: list[str]
) -> Iterator[Eval]:
    """Evals to try: the model's, told why its last was refused, and then ones of form."""
    bad, good = ([output.text() for output in outputs] for outputs in (case.bad, case.good))
    for _ in range(_TRIES):
        if context.model is None:
            break
        complaints, last_try = "\n".join(case.complaints), "\n".join(refusals)
        request = draft_request(context.skill(name), complaints, bad, good, last_try)
        try:
            answer = ask(context.model, request)
            checks = parse_checks([mask(line) for line in answer["checks"]])
        except (NoAnswer, ValueError) as failure:
            if isinstance(failure, NoAnswer) and failure.unreachable:
                raise
            refusals.append(str(failure))
            continue
        sentence = one_line(mask(answer["sentence"]), 200) or "; ".join(map(str, checks))
        yield Eval(eval_name(sentence), sentence, checks)
    for sentence, check in _common_forms(good):
        yield Eval(eval_name(sentence), sentence, (check,))


def _common_forms(good: Sequence[str]) -> Iterator[tuple[str, Check]]:
    """Properties of form that need no model. Counts leave room, since outputs vary."""
    yield "Every item has a link", Check("every item matches", LINK)
    yield "It has a link", Check("links", "at least 1")
    yield "It is JSON", Check("format", "json")
    for title in re.findall(r"(?m)^ {0,3}#{1,6} +([^\W\d_][^\d\n]{0,60})$", good[0]):
        yield f"It has a section called {one_line(title)}", Check("section", one_line(title))
    if least := min(len(list_items(text)) for text in good) // 2:
        yield f"It lists at least {counted(least, 'item')}", Check("items", f"at least {least}")
    words = [len(text.split()) for text in good]
    for bound in (f"at least {min(words) // 2}", f"at most {max(words) * 2}"):
        yield f"It has {bound} words", Check("words", bound)


def _proof(runner: EvalRunner, made: Eval, case: _Case) -> list[str]:
    """A line for each output that it was tried on. Raises ValueError if it gets one wrong."""
    lines = []
    for output in (*case.bad, *case.good):
        mark, is_bad = runner.mark(made, output.text()), output in case.bad
        which = f"the {'bad' if is_bad else 'good'} output of {iso(output.ts)}"
        if runner.trouble:
            raise runner.trouble
        if mark.undecided and not runner.waiting:
            raise ValueError(f"it could not be judged on {which}: {mark.undecided}")
        if not mark.undecided and bool(mark.failure) != is_bad:
            raise ValueError(f"it {'passes' if is_bad else 'fails'} on {which}")
        lines.append(f"Fails on {which}: {mark.failure}" if is_bad else f"Passes on {which}")
    if runner.waiting:
        raise Waiting
    return lines
