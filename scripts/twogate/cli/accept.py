"""`twogate accept`."""

from pathlib import Path

import click

from twogate.base.times import iso
from twogate.base.writing import Writer
from twogate.cli import options
from twogate.cli.refresh import finish


@click.command("accept")
@click.argument("name", shell_complete=options.complete_target)
@click.argument("subject")
@click.option("--since", type=options.TIME, metavar="TIME", help="[default: when it left its band]")
@click.option("--reason", default="", help="Why the level changed.")
@click.option("--undo", is_flag=True, help="Take back its latest accepted change.")
@options.refresh_options
def command(
    name: str,
    subject: str,
    since: float | None,
    reason: str,
    undo: bool,
    env: str,
    home: Path | None,
    at: float,
    form: str,
    dry_run: bool,
) -> None:
    """Accept an intended step change, and relearn from that moment.

    The metric is judged at once, by its old daily shape moved to the new level.
    For a fleet, NAME may be its path, and SUBJECT a skill: its latest cost and
    rate of tool errors become its usual ones.

    \b
    Example: twogate accept web-api cpu --reason "Doubled the pool."
    """
    from twogate.home.locate import require_home
    from twogate.home.targets import named, resolve
    from twogate.setup.edits import accept_change, withdraw_change

    writer = Writer(dry_run)
    target = resolve(name, home, env) if Path(name).exists() else None
    if not (target and target.is_fleet):  # a metrics file keeps no baseline to change
        target = named(require_home(home), name, env)
    found = target.home or require_home(home)
    if undo:
        result = withdraw_change(found, target, subject, at, writer)
    else:
        moment, result = accept_change(found, target, subject, since, reason, at, writer)
        options.inform(f"{subject} is learned from {iso(moment)} on.")
    finish([result] if result else [], writer, form)
