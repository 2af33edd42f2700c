"""Options and printing that several commands share."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from twogate.base.secrets import mask
from twogate.base.text import one_line
from twogate.base.times import parse_duration, parse_time
from twogate.base.writing import Writer

_Command = TypeVar("_Command", bound=Callable[..., Any])


def now() -> float:
    return float(int(time.time()))


def _converter(parse: Callable[[str], float]) -> Callable[[str | float], float]:
    return lambda value: parse(value) if isinstance(value, str) else value


def _positive_duration(text: str) -> float:
    if (seconds := parse_duration(text)) <= 0:
        raise ValueError("the duration must be above zero")
    return seconds


TIME = _converter(parse_time)
DURATION = _converter(_positive_duration)

home_option = click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder with references/ and healthchecks/.",
)
at_option = click.option(
    "--at", type=TIME, default=now, metavar="TIME", help="Act as if it were TIME (UTC)."
)
window_option = click.option(
    "--window", type=DURATION, metavar="DURATION", help="Look this far back.  [default: 2h]"
)
env_option = click.option("--env", default="prod", show_default=True, help="The environment.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Print the diff; change nothing.")


def format_option(*more: str) -> Callable[[_Command], _Command]:
    """Passed to the command as `form`."""
    choices = click.Choice(["markdown", "json", *more], case_sensitive=False)
    return click.option("--format", "form", type=choices, default="markdown", help="Output form.")


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    """Several options as one decorator, in the order that help lists them."""

    def apply(command: _Command) -> _Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


evidence_options = stacked(
    click.option(
        "--logs",
        multiple=True,
        metavar="PATH",
        help="A log file, folder or glob, or Loki's URL, to read during trouble. May be repeated.",
    ),
    click.option(
        "--spans",
        multiple=True,
        metavar="PATH",
        help="A file, folder or glob of saved traces, to read during trouble. May be repeated.",
    ),
)

# For the commands that end in a refresh.
refresh_options = stacked(env_option, home_option, at_option, format_option(), dry_run_option)


def complete_target(ctx: click.Context, _: click.Parameter, typed: str) -> list[Any]:
    """Shell completion: the home's healthchecks, or else file names."""
    from click.shell_completion import CompletionItem

    from twogate.base.errors import TwogateError
    from twogate.home.locate import find_home

    try:
        home = find_home(ctx.params.get("home"))
    except TwogateError:
        home = None
    names = [name for name in (home.names() if home else []) if name.startswith(typed)]
    return names or [CompletionItem(typed, type="file")]


def inform(message: str) -> None:
    click.echo(one_line(mask(message)), err=True)


def warn(message: str) -> None:
    inform(f"warning: {message}")


def print_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps({"schema": 1, **document}, indent=2, allow_nan=False))


def print_dry_run(writer: Writer, *, err: bool = False) -> None:
    """Show what a dry run would have written. Pass `err` when stdout holds JSON."""
    if writer.dry_run:
        click.echo(writer.diff() or "Nothing would change.\n", nl=False, err=err)


def print_done(writer: Writer, message: str) -> None:
    """Say what was written or, in a dry run, show what would have been."""
    print_dry_run(writer)
    if not writer.dry_run:
        click.echo(one_line(message))
