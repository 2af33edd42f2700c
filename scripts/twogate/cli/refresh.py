"""`twogate refresh`, also installed as `refresh_baselines`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from twogate.cli import options, terminal
from twogate.errors import TwogateError
from twogate.system.secrets import mask
from twogate.system.writing import Writer

if TYPE_CHECKING:
    from twogate.analysis.moves import Refreshed


@click.command("refresh")
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=options.complete_target)
@options.refresh_options
def command(
    names: tuple[str, ...], env: str, home: Path | None, at: float, form: str, dry_run: bool
) -> None:
    """Relearn baselines into references/baselines.md, keeping every hand edit.

    \b
    Example: twogate refresh web-api --dry-run
    """
    from twogate.workflows.refresh import refresh
    from twogate.workflows.targets import arguments_or_all, resolve

    writer, results, failures = Writer(dry_run), [], []
    for name in arguments_or_all(names, home, env):
        try:
            with terminal.progress(f"Learning {name}:") as step:
                results.append(refresh(resolve(name, home, env), at, writer, progress=step))
        except TwogateError as error:
            failures.append(error)
    for message in dict.fromkeys(map(str, failures)):
        click.echo(mask(message), err=True)
    finish(results, writer, form, [failure.exit_code for failure in failures])


def finish(
    results: list[Refreshed], writer: Writer, form: str, codes: list[int] | None = None
) -> None:
    """Say what was learned, and exit: 2 for bad input, 3 for a source that was not reached."""
    from twogate.outputs import refreshes

    for result in results:
        for note in result.notes:
            options.warn(note)
    if form == "json":
        options.print_json({"reports": [refreshes.as_json(result) for result in results]})
    else:
        terminal.print_markdown("\n".join(map(refreshes.as_markdown, results)))
    options.print_dry_run(writer, err=form == "json")
    unreachable = [3] if any(result.unreachable for result in results) else []
    click.get_current_context().exit(min([*(codes or []), *unreachable], default=0))
