"""`twogate refresh`, also installed as `refresh_baselines`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from twogate.base.errors import TwogateError
from twogate.base.secrets import mask
from twogate.cli import options, terminal

if TYPE_CHECKING:
    from twogate.monitor.refresh_report import Refreshed


@click.command("refresh")
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=options.complete_target)
@options.common()
def command(given: options.Common, names: tuple[str, ...]) -> None:
    """Relearn baselines into references/, keeping every hand edit.

    \b
    Example: twogate refresh web-api --dry-run
    """
    # No matrices are multiplied, and numpy would start a spinning thread for that on each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from twogate.home.targets import arguments_or_all
    from twogate.monitor.refresh import refresh_all

    targets, failures = [], []
    for name in arguments_or_all(names, given.home, given.env):
        try:
            targets.append(given.target(name))
        except TwogateError as error:
            failures.append(error)
    with terminal.progress("Learning") as step:
        results, failed = refresh_all(targets, given.at, given.writer, step)
    failures += failed
    for message in dict.fromkeys(map(str, failures)):
        click.echo(mask(message), err=True)
    finish(results, given, [failure.exit_code for failure in failures])


def finish(results: list[Refreshed], given: options.Common, codes: Sequence[int] = ()) -> None:
    """Say what was learned, and exit: 2 for bad input, 3 for a source that was not reached."""
    from twogate.monitor import refresh_report

    for result in results:
        for note in result.notes:
            options.warn(note)
    if given.form == "json":
        options.print_json({"reports": [refresh_report.as_json(result) for result in results]})
    else:
        terminal.print_markdown("\n".join(map(refresh_report.as_markdown, results)))
    given.print_dry_run()
    unreachable = [3] if any(result.unreachable for result in results) else []
    click.get_current_context().exit(min([*codes, *unreachable], default=0))
