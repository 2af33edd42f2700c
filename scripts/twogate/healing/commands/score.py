"""`twogate score`"""

from typing import Any, BinaryIO

import click

from twogate.cli import options
from twogate.healing.commands import shared


@click.command()
@shared.fleet_options
@click.argument("skill", required=False)
@click.option("--output", type=click.File("rb"), help="The output to score; - is stdin.")
@click.option("--again", is_flag=True, help="Score an output that has a score already.")
@shared.model_options
def command(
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
    context = shared.context_from(given, rest)
    if skill:
        text = output_text(shared.read_stream(output)) if output else None
        scorings = score_skill(context, skill, text, again=again)
    else:
        scorings = score_fleet(context, again=again)
    places = " or ".join(output_places(context.target, "SKILL")[1])
    nothing = f"No output was found at {places}. Pass SKILL --output FILE, or set [score] outputs."
    lines = list(map(scoring_line, scorings)) or [nothing]
    document = {"scores": list(map(scoring_json, scorings))}
    shared.finish(context, given, scorings, lines, document)
