"""`twogate review`."""

import click

from twogate.cli import options


@click.command()
@click.argument("target", required=False, shell_complete=options.complete_target)
@click.option("--skill", metavar="NAME", help="One skill in depth.")
@click.option("--all-plugins", is_flag=True, help="Add the totals of each plugin.")
@click.option("--unstable-only", is_flag=True, help="Only a gap over 0.3, or a broken skill.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Only the N with the most runs.")
@click.option("--recommendations", is_flag=True, help="What to do, grouped by urgency.")
@click.option(
    "--window", "window_s", type=options.DURATION, metavar="TIME", help="Only the last 30d, say."
)
@options.common("env", "home", "at", "form")
def command(
    given: options.Common,
    target: str | None,
    skill: str | None,
    all_plugins: bool,
    unstable_only: bool,
    top: int | None,
    recommendations: bool,
    window_s: float | None,
) -> None:
    """Show how reliable, fast and stable each skill is: Claude Code's, or those of a TARGET.

    Example: twogate review --unstable-only --recommendations
    """
    from twogate.skills.review_report import Wanted
    from twogate.skills.review_run import review

    wanted = Wanted(skill, unstable_only, top, all_plugins, recommendations, window_s)
    done = review(target, given.home, given.env, given.at, wanted)
    for note in done.notes:
        options.warn(note)
    if given.form == "json":
        options.print_json(done.to_json())
    else:
        click.echo(done.to_markdown())
