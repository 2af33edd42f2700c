"""`twogate accept`."""

from pathlib import Path

import click

from twogate.base.times import iso
from twogate.cli import options
from twogate.cli.refresh import finish


@click.command("accept")
@click.argument("name", shell_complete=options.complete_target)
@click.argument("subject")
@click.option("--since", type=options.TIME, metavar="TIME", help="[default: when it left its band]")
@click.option("--reason", default="", help="Why the level changed.")
@click.option("--undo", is_flag=True, help="Take back its latest accepted change.")
@options.common()
def command(
    given: options.Common, name: str, subject: str, since: float | None, reason: str, undo: bool
) -> None:
    """Accept an intended step change, and relearn from that moment.

    The metric is judged at once, by its old daily shape moved to the new level.
    For a fleet, NAME may be its path, and SUBJECT a skill: its latest cost and
    rate of tool errors become its usual ones.

    \b
    Example: twogate accept web-api cpu --reason "Doubled the pool."
    """
    from twogate.home.targets import named
    from twogate.setup.edits import accept_change, withdraw_change

    target = given.target(name) if Path(name).exists() else None
    if not (target and target.is_fleet):  # a metrics file keeps no baseline to change
        target = named(given.require_home(), name, given.env)
    found = target.home or given.require_home()
    if undo:
        result = withdraw_change(found, target, subject, given.at, given.writer)
    else:
        moment, result = accept_change(
            found, target, subject, since, reason, given.at, given.writer
        )
        options.inform(f"{subject} is learned from {iso(moment)} on.")
    finish([result] if result else [], given)
