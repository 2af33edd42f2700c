"""`twogate unpin`."""

import click

from twogate.cli import options
from twogate.cli.refresh import finish


@click.command("unpin")
@click.argument("name", shell_complete=options.complete_target)
@click.argument("subject")
@click.option("--hour", help="Only this row, such as 03 or 'weekend 03'.")
@options.common()
def command(given: options.Common, name: str, subject: str, hour: str | None) -> None:
    """Release the rows that a person changed, and learn them again.

    \b
    Example: twogate unpin web-api p99_ms --hour 03
    """
    from twogate.home.targets import named
    from twogate.setup.edits import unpin

    found = given.require_home()
    finish(
        [unpin(found, named(found, name, given.env), subject, hour, given.at, given.writer)], given
    )
