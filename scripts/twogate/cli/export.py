"""`twogate export`."""

from pathlib import Path

import click

from twogate.base.errors import InputError
from twogate.base.times import HOUR, WEEK
from twogate.cli import options


@click.group("export")
def command() -> None:
    """Hand bands and gates to an engine that evaluates them continuously.

    \b
    Example: twogate export prometheus web-api --output rules.yml
    """


@command.command("prometheus")
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=options.complete_target)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Replace this file in one step, instead of printing.",
)
@click.option(
    "--push",
    metavar="URL",
    help="Send the learned bands to this remote-write address, and leave them out of the rules.",
)
@click.option(
    "--good-for",
    "good_for_s",
    metavar="DURATION",
    type=options.DURATION,
    default="26h",
    show_default=True,
    help="How far ahead --push sends bands. Push again before that time is up.",
)
@options.common("env", "home", "at", "dry_run")
def prometheus(
    given: options.Common,
    names: tuple[str, ...],
    output: Path | None,
    push: str | None,
    good_for_s: float,
) -> None:
    """Print alerting rules for Prometheus, vmalert or another PromQL ruler.

    \b
    Example: twogate export prometheus web-api --output rules.yml
    """
    from twogate.base.http import is_http_url
    from twogate.setup.export.healthchecks import export_prometheus

    if push is not None and not is_http_url(push):
        raise InputError("--push is not an HTTP address", "Write http://HOST:PORT/api/v1/write.")
    if not HOUR <= good_for_s <= 2 * WEEK:
        raise InputError("--good-for is not between 1h and 14d", "For a daily push, give 26h.")
    pushed_for_s = good_for_s if push else None
    exported = export_prometheus(names, given.home, given.env, given.at, pushed_for_s)
    for note in exported.notes:
        options.warn(note)
    if push and not given.dry_run:
        exported.push(push, given.at)
    if output is None:
        click.echo(exported.text, nl=False)
    else:
        given.writer.write(output, exported.text)
        given.print_dry_run()
