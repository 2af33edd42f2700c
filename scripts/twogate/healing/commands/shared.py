"""Options and printing that the commands of the healing loop share."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from twogate.base.writing import Writer
from twogate.cli import options
from twogate.cli.terminal import print_markdown

if TYPE_CHECKING:
    from twogate.healing.context import HealingContext, ModelChoice
    from twogate.healing.results import Draft, Evaluation, Scoring, Step


fleet_options = options.stacked(
    click.argument("target", shell_complete=options.complete_target),
    click.option(
        "--skills",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="The folder with a folder for each skill.",
    ),
    options.home_option,
    options.env_option,
    options.at_option,
    options.format_option(),
    options.dry_run_option,
)
model_options = options.stacked(
    click.option("--model", "model_name", metavar="NAME", help="The model's name."),
    click.option("--model-url", metavar="URL", help="An OpenAI-compatible server, up to /v1."),
    click.option("--model-command", metavar="COMMAND", help="A command such as 'claude -p'."),
    click.option("--model-type", metavar="TYPE", help="anthropic, openai, command or none."),
    click.option("--ask", is_flag=True, help="Call no model: print the requests, for an agent."),
    click.option("--answers", type=click.File("rb"), help="The agent's answers; - is stdin."),
)
run_options = options.stacked(
    click.option("--run-command", metavar="COMMAND", help="Runs a skill: 'claude -p {prompt}'."),
    click.option(
        "--pass-env",
        multiple=True,
        metavar="NAME",
        help="A variable that it may see; may be repeated.",
    ),
)


def context_from(given: dict[str, Any]) -> HealingContext:
    """Open the target. `given` has the values of the options above that the command takes."""
    from twogate.healing.context import open_context
    from twogate.home.targets import resolve

    target = resolve(given["target"], given["home"], given["env"])
    choice = _choice(given) if "ask" in given else None
    flags = {"run": given.get("run_command"), "pass_env": list(given.get("pass_env", ()))}
    flags = {key: value for key, value in flags.items() if value}
    writer = Writer(given["dry_run"])
    return open_context(target, given["at"], writer, given["skills"], choice, repair_flags=flags)


def read_stream(stream: BinaryIO) -> bytes:
    from twogate.base import limits
    from twogate.base.errors import InputError

    raw = stream.read(limits.STATE_FILE_BYTES + 1)
    if len(raw) > limits.STATE_FILE_BYTES:
        problem = f"is over the limit of {limits.STATE_FILE_BYTES // limits.MIB} MiB"
        raise InputError(problem, "Trim it.", str(getattr(stream, "name", "stdin")))
    return raw


def finish(
    context: HealingContext,
    form: str,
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
    if form == "json":
        options.print_json({"healthcheck": context.target.name, **document, "requests": requests})
    else:
        print_markdown(
            "\n".join([*lines, *(["", requests_text(requests)] if requests else []), ""])
        )
    for name in context.unused_answers:
        options.warn(f"the answer {name} was not used: nothing, or something else, is asked now")
    options.print_dry_run(context.writer, err=form == "json")
    if any(result.outcome == "error" for result in results):
        raise click.exceptions.Exit(2)
    if any(result.unreachable for result in results):
        raise click.exceptions.Exit(3)


def _choice(given: dict[str, Any]) -> ModelChoice:
    from twogate.base.reading import decode
    from twogate.healing.context import ModelChoice, parse_answers

    flags = {key: given[f"model_{key}"] or "" for key in ("name", "url", "command", "type")}
    if stream := given["answers"]:
        name = str(getattr(stream, "name", "stdin"))
        return ModelChoice(flags, parse_answers(decode(read_stream(stream), name), name))
    return ModelChoice(flags, {} if given["ask"] else None)
