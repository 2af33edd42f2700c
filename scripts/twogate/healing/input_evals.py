"""`evals` for inputs: how often a skill passes, what it adds, and whether it triggers rightly."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from twogate.base.errors import InputError
from twogate.base.git import git, top_level
from twogate.base.secrets import mask
from twogate.base.text import counted, one_line
from twogate.base.times import iso
from twogate.healing.context import HealingContext
from twogate.healing.dossier import saved_response
from twogate.healing.eval_checks import Eval
from twogate.healing.eval_file import read_evals
from twogate.healing.evals import run_on_outputs
from twogate.healing.llm import NoAnswer, Waiting
from twogate.healing.llm.choosing import NO_MODEL
from twogate.healing.measure import SIGNIFICANT, Measurer, chance_of_gain, every, passed
from twogate.healing.results import Evaluation, PassRate
from twogate.healing.runner import Runner, TriedSkill, digest
from twogate.home.feedback.eval_results import INPUTS, measured_file
from twogate.home.stored_json import dump_rows, read_rows
from twogate.model.signatures import signature

_NO_COMMAND = "no command runs the skill; pass --run-command 'claude -p {prompt}', or set 'run'"


def run_evals(context: HealingContext, only: str = "", *, again: bool = False) -> list[Evaluation]:
    """Run each skill's evals, of both kinds. A damaged file stops only its own skill."""
    evaluations: list[Evaluation] = []
    for skill in [context.require(only)] if only else context.names():
        try:
            evaluations += (on_outputs := run_on_outputs(context, skill))
            if not any(each.outcome == "error" for each in on_outputs):
                evaluations += _run_inputs(context, skill, again)
        except InputError as error:
            evaluations.append(Evaluation(skill, "", "error", str(error)))
    return evaluations


def _run_inputs(context: HealingContext, name: str, again: bool) -> list[Evaluation]:
    """Run the skill on its inputs, unless neither has changed since that was last done."""
    folder, path = context.folder_of(name), measured_file(context.memory, name)
    evals = read_evals(context.memory, name, folder)
    inputs = [each for each in evals if each.is_input]
    triggers = [each for each in evals if each.should_trigger is not None]
    if not (inputs or triggers):
        if path.exists():
            context.writer.write(path, dump_rows("results", []))
        return []

    def undecided(why: str, unreachable: bool = False) -> list[Evaluation]:
        return [Evaluation(name, INPUTS, "undecided", why, unreachable)]

    if not context.settings.run or folder is None:
        return undecided(_NO_COMMAND if folder else "its SKILL.md was not found (see --skills)")
    if context.model is None and any(check.judged for each in inputs for check in each.checks):
        return undecided(f"its expectations need a judge, and {NO_MODEL}")
    with _snapshot(context, name, folder, evals) as measurer:
        version = digest(measurer.runner.contents(measurer.tried), evals, context.settings.run)
        earlier = read_rows(path, "results", Evaluation)
        if not again and earlier and earlier[0].version == version:
            unchanged = "Nothing has changed since {}; name the skill to run it again."
            return [replace(e, detail=f"{e.detail} {unchanged.format(e.ts)}") for e in earlier]
        cost = measurer.say_cost((2 * len(inputs) + len(triggers)) * context.settings.runs)
        if context.writer.dry_run:
            return undecided(f"a dry run starts nothing. {cost}")
        try:
            done = [_inputs(measurer)] if inputs else []
        except Waiting:
            return undecided("it awaits your answer")
        except NoAnswer as failure:
            return undecided(f"a run could not be judged: {failure.reason}", failure.unreachable)
        done += [_triggers(measurer, triggers)] if triggers else []
    done = [replace(each, version=version, ts=iso(context.at)) for each in done]
    context.writer.write(path, dump_rows("results", done))
    return done


def pass_rate(passes: int, runs: int) -> PassRate:
    from scipy.stats import binomtest

    low, high = binomtest(passes, runs).proportion_ci(method="wilson")
    return PassRate(passes, runs, round(float(low), 3), round(float(high), 3))


def _inputs(measurer: Measurer) -> Evaluation:
    inputs = measurer.tried.inputs
    marks, bare = measurer.marks({}, inputs, "with"), measurer.marks({}, inputs, "without")
    measurer.settle()
    errors = [mark.run.failure for mark in (*every(marks), *every(bare))]
    if all(errors) and len({signature(error).text for error in errors}) == 1:
        raise NoAnswer(f"with the skill or without, the agent {errors[0]}", unreachable=True)
    rate, without = (pass_rate(passed(every(m)), len(every(m))) for m in (marks, bare))
    gain = (rate.passed - without.passed) / rate.runs
    chance = chance_of_gain(bare, marks) if gain >= 0 else chance_of_gain(marks, bare)
    effect = f"{'adds' if gain > 0 else 'loses'} {abs(gain) * 100:.0f} points" if gain else ""
    effect += ", which may be chance" * bool(gain and chance > SIGNIFICANT)
    detail = (
        f"on {counted(len(inputs), 'input')}, {rate} passed. Without the skill, {without} did, "
        f"so it {effect or 'adds nothing'}."
    )
    # The detail reaches a patch's author, so it must not describe an input that is held out.
    shown = measurer.tried.shown
    if failure := next(filter(None, (mark.failure for mark in every(marks, shown))), ""):
        detail += f" For example, it {failure.rstrip('.')}."
    rows = [(case.name, passed(marks[case]), passed(bare[case])) for case in inputs]
    return _evaluation(measurer, INPUTS, detail, rate, without_skill=without, by_input=rows)


def _triggers(measurer: Measurer, triggers: Sequence[Eval]) -> Evaluation:
    wrong: dict[Eval, int] = {}
    repeats = measurer.context.settings.runs
    for case in triggers:
        runs = measurer.runs({}, case, "unnamed")
        if blind := next(
            (r for r in runs if not r.used_skill and (r.failure or r.used_skill is None)), None
        ):
            why = blind.failure or "left no log of Claude Code or Codex in its home folder"
            return Evaluation(measurer.tried.skill.name, "triggers", "undecided", f"the run {why}.")
        wrong[case] = sum(run.used_skill != case.should_trigger for run in runs)
    rate = pass_rate(repeats * len(wrong) - sum(wrong.values()), repeats * len(wrong))
    detail = f"on {counted(len(wrong), 'prompt')}, {rate} rightly used the skill or left it alone."
    for wanted, words in ((True, "It was missed"), (False, "It was used needlessly")):
        if cases := [case for case in wrong if wrong[case] and case.should_trigger == wanted]:
            times, example = sum(map(wrong.__getitem__, cases)), max(cases, key=wrong.__getitem__)
            detail += (
                f" {words} {counted(times, 'time')}, as for '{one_line(mask(example.prompt), 80)}'."
            )
    return _evaluation(measurer, "triggers", detail, rate)


def _evaluation(
    measurer: Measurer,
    name: str,
    detail: str,
    rate: PassRate,
    without_skill: PassRate | None = None,
    by_input: Sequence[tuple[str, int, int]] = (),
) -> Evaluation:
    outcome = "passed" if rate.passed >= Eval.share * rate.runs - 1e-9 else "failed"
    skill = measurer.tried.skill.name
    return Evaluation(skill, name, outcome, detail, False, rate, without_skill, tuple(by_input))


@contextmanager
def _snapshot(
    context: HealingContext, name: str, folder: Path, evals: Sequence[Eval]
) -> Iterator[Measurer]:
    """Yields a measurer of the skill as it is on disk, committed or not, in its project."""
    repository = top_level(folder)
    root, files = (repository or context.root).resolve(), [*folder.rglob("*")]
    # A person's own skill, or a plugin's, is in no project.
    if not folder.is_relative_to(root) or Path.home().resolve().is_relative_to(root):
        root = folder.parent
    elif repository:
        files += (
            root / path for path in git(root, "ls-files", "-coz", "--exclude-standard").split("\0")
        )
    else:
        files = [*root.rglob("*")]
    with tempfile.TemporaryDirectory(prefix="twogate-evals-") as worktree:
        for file in {file for file in files if file.is_file() or file.is_symlink()}:
            if "__pycache__" not in file.parts:
                copy = worktree / file.relative_to(root)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, copy, follow_symlinks=False)
        skill, inside = context.skill(name), f"{folder.relative_to(root).as_posix()}/"
        tried = TriedSkill(skill, inside, evals, saved_response(context, skill))
        yield Measurer(Runner(context, root, Path(worktree)), tried)
