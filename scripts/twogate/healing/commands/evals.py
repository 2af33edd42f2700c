"""`twogate evals`"""

from typing import Any

import click

from twogate.cli import options
from twogate.healing.commands import shared

_NO_EVALS = (
    'There are no evals. Make one with `twogate evals TARGET SKILL --add "SENTENCE"`, or have '
    "them drafted from poor scores with `--draft`."
)
_DECIDE = (
    "Read each draft, then run `twogate evals TARGET SKILL --accept NAME`, or `--reject NAME`."
)


@click.command()
@shared.fleet_options
@click.argument("skill", default="", required=False)
@click.option("--add", "sentence", metavar="SENTENCE", help="Make an eval of this property.")
@click.option("--name", default="", help="The new eval's name; else taken from the sentence.")
@click.option("--draft", is_flag=True, help="Also draft the evals and rubrics that are missing.")
@click.option("--accept", multiple=True, metavar="NAME", help="Put a draft to use; or 'rubric'.")
@click.option("--reject", multiple=True, metavar="NAME", help="Turn a draft down.")
@shared.run_options
@shared.model_options
def command(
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
    context = shared.context_from(given, rest)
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
    shared.finish(context, given, [*results, *drafts], lines, document)
