"""Options and printing that several commands share."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from twogate.base.secrets import mask
from twogate.base.text import one_line
from twogate.base.times import parse_duration, parse_time
from twogate.base.writing import Writer

if TYPE_CHECKING:
    from twogate.home.locate import Home
    from twogate.home.targets import Target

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

window_option = click.option(
    "--window", type=DURATION, metavar="DURATION", help="Look this far back.  [default: 2h]"
)


@dataclass(frozen=True)
class Common:
    """The values of the options that most commands take."""

    env: str = "prod"
    home: Path | None = None
    at: float = 0
    form: str = "markdown"
    dry_run: bool = False

    @cached_property
    def writer(self) -> Writer:
        return Writer(self.dry_run)

    def target(self, argument: str) -> Target:
        from twogate.home.targets import resolve

        return resolve(argument, self.home, self.env)

    def require_home(self) -> Home:
        from twogate.home.locate import require_home

        return require_home(self.home)

    def print_dry_run(self, *, err: bool = False) -> None:
        """Show what a dry run would have written: on stderr, unless stdout holds Markdown."""
        if self.dry_run:
            diff = self.writer.diff() or "Nothing would change.\n"
            click.echo(diff, nl=False, err=err or self.form != "markdown")

    def print_done(self, message: str) -> None:
        """Say what was written or, in a dry run, show what would have been."""
        self.print_dry_run()
        if not self.dry_run:
            click.echo(one_line(message))


def common(*names: str, html: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add the options for these fields of `Common`, or for all. It becomes the first argument."""
    forms = click.Choice(["markdown", "json", *["html"] * html], case_sensitive=False)
    known = {
        "env": click.option("--env", default="prod", show_default=True, help="The environment."),
        "home": click.option(
            "--home",
            type=click.Path(file_okay=False, path_type=Path),
            help="The folder with references/ and healthchecks/.",
        ),
        "at": click.option(
            "--at", type=TIME, default=now, metavar="TIME", help="Act as if it were TIME (UTC)."
        ),
        "form": click.option(
            "--format", "form", type=forms, default="markdown", help="Output form."
        ),
        "dry_run": click.option("--dry-run", is_flag=True, help="Print the diff; change nothing."),
    }
    names = names or tuple(known)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @stacked(*(known[name] for name in names))
        @wraps(command)
        def with_common(**values: Any) -> None:
            command(Common(**{name: values.pop(name) for name in names}), **values)

        return with_common

    return decorate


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
