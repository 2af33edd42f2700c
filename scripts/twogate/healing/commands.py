"""The options and printing of `score`, `evals`, `repair` and `self-review`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from twogate.cli import options
from twogate.cli.terminal import print_markdown

if TYPE_CHECKING:
    from twogate.healing.context import HealingContext
    from twogate.healing.results import Draft, Evaluation, Scoring, Step


_NO_EVALS = (
    'There are no evals. Make one with `twogate evals TARGET SKILL --add "SENTENCE"`, or have '
    "them drafted from poor scores with `--draft`."
)
_DECIDE = (
    "Read each draft, then run `twogate evals TARGET SKILL --accept NAME`, or `--reject NAME`."
)
_fleet_options = options.stacked(
    click.argument("target", shell_complete=options.complete_target),
    click.option(
        "--skills",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="The folder with a folder for each skill.",
    ),
    options.common(),
)
_model_options = options.stacked(
    click.option("--model", "model_name", metavar="NAME", help="The model's name."),
    click.option("--model-url", metavar="URL", help="An OpenAI-compatible server, up to /v1."),
    click.option("--model-command", metavar="COMMAND", help="A command such as 'claude -p'."),
    click.option("--model-type", metavar="TYPE", help="anthropic, openai, command or none."),
    click.option("--ask", is_flag=True, help="Call no model: print the requests, for an agent."),
    click.option("--answers", type=click.File("rb"), help="The agent's answers; - is stdin."),
)
_run_options = options.stacked(
    click.option("--run-command", metavar="COMMAND", help="Runs a skill: 'claude -p {prompt}'."),
    click.option(
        "--pass-env",
        multiple=True,
        metavar="NAME",
        help="A variable that it may see; may be repeated.",
    ),
)


@click.command()
@_fleet_options
@click.argument("skill", required=False)
@click.option("--output", type=click.File("rb"), help="The output to score; - is stdin.")
@click.option("--again", is_flag=True, help="Score an output that has a score already.")
@_model_options
def score(
    given: options.Common, skill: str | None, output: BinaryIO | None, again: bool, **rest: Any
) -> None:
    """Score each skill's latest output, or its answers in transcripts, from 1 to 5.

    Example: twogate score . digest --output digest.md
    """
    from twogate.healing.results import scoring_json, scoring_line
    from twogate.healing.score import score_fleet, score_skill
    from twogate.home.feedback.kept_outputs import output_places, output_text

    if output and not skill:
        raise click.UsageError("--output needs the SKILL that wrote it.")
    context = _context_from(given, rest)
    if skill:
        text = output_text(_read_stream(output)) if output else None
        scorings = score_skill(context, skill, text, again=again)
    else:
        scorings = score_fleet(context, again=again)
    places = " or ".join(output_places(context.target, "SKILL")[1])
    nothing = f"No output was found at {places}. Pass SKILL --output FILE, or set [score] outputs."
    lines = list(map(scoring_line, scorings)) or [nothing]
    document = {"scores": list(map(scoring_json, scorings))}
    _finish(context, given, scorings, lines, document)


@click.command()
@_fleet_options
@click.argument("skill", default="", required=False)
@click.option("--add", "sentence", metavar="SENTENCE", help="Make an eval of this property.")
@click.option("--name", default="", help="The new eval's name; else taken from the sentence.")
@click.option("--draft", is_flag=True, help="Also draft the evals and rubrics that are missing.")
@click.option("--accept", multiple=True, metavar="NAME", help="Put a draft to use; or 'rubric'.")
@click.option("--reject", multiple=True, metavar="NAME", help="Turn a draft down.")
@_run_options
@_model_options
def evals(
    given: options.Common,
    skill: str,
    sentence: str | None,
    name: str,
    draft: bool,
    accept: tuple[str, ...],
    reject: tuple[str, ...],
    **rest: Any,
) -> None:
    """Run a skill's evals, make one from a sentence, or draft missing ones.

    An eval with a prompt, as in evals/evals.json, runs the skill several times, which costs money.

    Example: twogate evals . digest --add "Under 300 words, and every item has a link"
    """
    from twogate.base.reading import shown
    from twogate.healing import results as printed
    from twogate.healing.drafts import decide, draft_missing, waiting_drafts
    from twogate.healing.evals import add_eval
    from twogate.healing.input_evals import run_evals

    if (sentence is not None and not skill) or (name and sentence is None):
        raise click.UsageError("To make an eval, give both SKILL and --add SENTENCE.")
    if (accept or reject) and not skill:
        raise click.UsageError("Name the SKILL that the draft is for.")
    context = _context_from(given, rest)
    decisions = dict.fromkeys(accept, "accepted") | dict.fromkeys(reject, "rejected")
    drafts = [decide(context, skill, *decision) for decision in decisions.items()]
    lines: list[str] = []
    document: dict[str, Any] = {}
    if sentence is not None and (added := add_eval(context, skill, sentence, name)):
        path, made, why_no_model = added
        if why_no_model:
            options.warn(f"what is not plainly exact became one judged check: {why_no_model}")
        lines = printed.new_eval_lines(made, shown(path))
        document["added"] = {"file": shown(path), "checks": list(map(str, made.checks))}
    runs = sentence is None or (document and not given.dry_run)
    only_run = bool(skill) and not (draft or decisions or document)
    results = run_evals(context, skill, again=only_run) if runs else []
    drafts += [each for each in waiting_drafts(context, skill) if each.name not in decisions]
    drafts += draft_missing(context, skill) if draft else []
    lines += [*map(printed.evaluation_line, results), *map(printed.draft_lines, drafts)]
    if any(each.outcome in ("drafted", "proposed") for each in drafts):
        lines += ["", _DECIDE]
    elif draft and not drafts and not context.requests:
        lines.append("Nothing needs a draft: no poor output lacks an eval, and no skill a rubric.")
    elif sentence is None and not lines and not context.requests:
        lines = [_NO_EVALS]
    document["evals"] = list(map(printed.evaluation_json, results))
    document["drafts"] = list(map(printed.result_json, drafts))
    _finish(context, given, [*results, *drafts], lines, document)


@click.command()
@_fleet_options
@click.option("--issue", default="", metavar="ID", help="Only this issue, such as ISS-007.")
@click.option("--force", is_flag=True, help="Lift the cool-down, daily cap and limit on attempts.")
@_run_options
@_model_options
def repair(given: options.Common, issue: str, force: bool, **rest: Any) -> None:
    """Offer a reviewed patch for the worst open issue, and follow up earlier ones.

    Example: twogate repair . --dry-run
    """
    from twogate.healing.repair import repair_fleet
    from twogate.healing.results import result_json, step_lines

    context = _context_from(given, rest)
    steps = repair_fleet(context, issue.upper(), force=force)
    lines = list(map(step_lines, steps)) or [
        f"No issue of {context.target.name} is open. `check --record` files them, or says why not."
    ]
    _finish(context, given, steps, lines, {"repairs": list(map(result_json, steps))})


@click.command("self-review")
@_fleet_options
def self_review(given: options.Common, **rest: Any) -> None:
    """Write the week's article: issues, repairs, quality, and how the monitor did.

    For a service: its pages, how many were right, and what would make it sharper.

    Example: twogate self-review . --dry-run
    """
    from twogate.base.reading import shown

    target = given.target(rest["target"])
    if target.is_fleet:
        from twogate.healing.article import article_json, review_fleet

        week, article, path = review_fleet(_context_from(given, rest))
        document = article_json(week)
    else:
        from twogate.setup.service_review import review_json, review_service

        review, article, path = review_service(target, given.at, given.writer)
        document = review_json(review)
    if given.form == "json":
        options.print_json({**document, "file": shown(path)})
    else:
        print_markdown(article)
    click.echo(f"{'Would write' if given.dry_run else 'Wrote'} {shown(path)}", err=True)


def _context_from(given: options.Common, rest: dict[str, Any]) -> HealingContext:
    """Open the target. `rest` has the values of the options above that the command takes."""
    from twogate.base.reading import decode, parse_json, typed
    from twogate.healing.context import open_context

    target = given.target(rest["target"])
    answers: dict[str, Any] | None = {} if rest.get("ask") else None
    if stream := rest.get("answers"):
        name = str(getattr(stream, "name", "stdin"))
        remedy = 'Write one JSON object, as in {"REQUEST ID": {}}, with each answer under its id.'
        parsed = parse_json(decode(_read_stream(stream), name), name)
        answers = typed(parsed, dict[str, Any], name, remedy)
    model = {key.removeprefix("model_"): rest[key] for key in rest if key.startswith("model_")}
    repair = {"run": rest.get("run_command"), "pass_env": list(rest.get("pass_env", ()))}
    return open_context(target, given.at, given.writer, rest["skills"], model, answers, repair)


def _read_stream(stream: BinaryIO) -> bytes:
    from twogate.base import limits
    from twogate.base.errors import InputError

    raw = stream.read(limits.STATE_FILE_BYTES + 1)
    if len(raw) > limits.STATE_FILE_BYTES:
        problem = f"is over the limit of {limits.STATE_FILE_BYTES // limits.MIB} MiB"
        raise InputError(problem, "Trim it.", str(getattr(stream, "name", "stdin")))
    return raw


def _finish(
    context: HealingContext,
    given: options.Common,
    results: Sequence[Scoring | Evaluation | Draft | Step],
    lines: Sequence[str],
    document: dict[str, Any],
) -> None:
    """Print, and exit 2 after bad input or 3 after something that could not be reached."""
    from twogate.healing.results import requests_text

    requests = [
        {"id": r.id, "instructions": r.instructions, "material": r.material, "schema": r.schema}
        for r in context.requests
    ]
    if given.form == "json":
        options.print_json({"healthcheck": context.target.name, **document, "requests": requests})
    else:
        print_markdown(
            "\n".join([*lines, *(["", requests_text(requests)] if requests else []), ""])
        )
    for name in context.unused_answers:
        options.warn(f"the answer {name} was not used: nothing, or something else, is asked now")
    given.print_dry_run()
    if any(result.outcome == "error" for result in results):
        raise click.exceptions.Exit(2)
    if any(result.unreachable for result in results):
        raise click.exceptions.Exit(3)
