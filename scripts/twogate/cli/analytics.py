"""`twogate analytics`."""

import click

from twogate.base.errors import SourceError
from twogate.cli import options


@click.command("analytics")
@click.argument("target", shell_complete=options.complete_target)
@click.option("--hours", type=click.IntRange(1), help="Look this far back (168, at most 720).")
@click.option("--record", is_flag=True, help="Write the article and the dashboard spec.")
@click.option("--notify", is_flag=True, help="Send the flags, if there are any.")
@options.common("home", "at", "form", "dry_run")
def command(
    given: options.Common, target: str, hours: int | None, record: bool, notify: bool
) -> None:
    """Show what a fleet ran, what failed, what stayed silent and what it spent.

    \b
    Example: twogate analytics ./my-fleet --hours 72
    """
    from twogate.skills.analytics import DEFAULT_HOURS, MOST_HOURS
    from twogate.skills.analytics_report import article, as_json
    from twogate.skills.analytics_run import analytics, follow_up

    if hours and hours > MOST_HOURS:
        options.warn(f"the window is cut to {MOST_HOURS} hours")
    fleet = given.target(target)
    view = analytics(fleet, given.at, min(hours or DEFAULT_HOURS, MOST_HOURS))
    if given.form == "json":
        options.print_json(as_json(view))
    else:
        click.echo(article(view), nl=False)
    follow_up(fleet, view, given.writer, record, notify, options.inform)
    if record:
        given.print_dry_run()
    if view.blind and view.missing:
        click.get_current_context().exit(SourceError.exit_code)
