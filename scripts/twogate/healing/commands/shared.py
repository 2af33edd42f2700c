"""Options and printing that the commands of the healing loop share."""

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


fleet_options = options.stacked(
    click.argument("target", shell_complete=options.complete_target),
    click.option(
        "--skills",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="The folder with a folder for each skill.",
    ),
    options.common(),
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


def context_from(given: options.Common, rest: dict[str, Any]) -> HealingContext:
    """Open the target. `rest` has the values of the options above that the command takes."""
    from twogate.base.reading import decode, parse_json, typed
    from twogate.healing.context import open_context

    target = given.target(rest["target"])
    answers: dict[str, Any] | None = {} if rest.get("ask") else None
    if stream := rest.get("answers"):
        name = str(getattr(stream, "name", "stdin"))
        remedy = 'Write one JSON object, as in {"REQUEST ID": {}}, with each answer under its id.'
        parsed = parse_json(decode(read_stream(stream), name), name)
        answers = typed(parsed, dict[str, Any], name, remedy)
    model = {key.removeprefix("model_"): rest[key] for key in rest if key.startswith("model_")}
    repair = {"run": rest.get("run_command"), "pass_env": list(rest.get("pass_env", ()))}
    return open_context(target, given.at, given.writer, rest["skills"], model, answers, repair)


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
