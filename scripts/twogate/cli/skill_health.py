"""`twogate skill-health`."""

import click

from twogate.cli import options


@click.command("skill-health")
@click.argument("selector", nargs=-1, metavar="[SELECTOR]")
@options.common("home", "at", "dry_run")
def command(given: options.Common, selector: tuple[str, ...]) -> None:
    """Check the fleet in this folder, record, call ./notify and print the chat form.

    SELECTOR is empty for the whole fleet, a skill's name, or `analytics` with optional hours.
    Findings exit 0, since this runs as one of the fleet's own skills.

    \b
    Example: twogate skill-health analytics:72
    """
    from twogate.skills.skill_health import skill_health

    outcome = skill_health(" ".join(selector), given.home, given.at, given.writer, options.inform)
    click.echo(outcome.text)
    given.print_dry_run(err=True)
    if outcome.error:
        click.echo(outcome.error, err=True)
    click.get_current_context().exit(outcome.exit_code)
