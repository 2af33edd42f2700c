"""What only a terminal gets: colour, sparklines and progress. A pipe gets plain Markdown."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from twogate.text import one_line

_COLOURS = {"healthy": "green", "findings": "red", "unknown": "yellow"}
_BOLD = re.compile(r"(?<!\\)\*\*(.+?)\*\*")
_QUIET_S = 1.0  # work that ends sooner shows no progress
_REDRAW_S, _LOG_EVERY_S = 0.1, 5.0


def is_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def print_markdown(text: str, verdict: str = "") -> None:
    if is_terminal() and not os.environ.get("NO_COLOR"):
        text = "".join(_coloured(line, verdict) + "\n" for line in text.splitlines())
    click.echo(text, nl=False)


@contextmanager
def progress(doing: str) -> Iterator[Callable[[str], None]]:
    """Gives a function to call with each step. Outside a terminal it logs a line now and then."""
    live, drawn = sys.stderr.isatty(), False
    due = time.monotonic() + _QUIET_S

    def show(step: str) -> None:
        nonlocal due, drawn
        if time.monotonic() >= due:
            line = one_line(f"{doing} {step}", 78)
            click.echo(f"\r{line:78}" if live else line, nl=not live, err=True)
            due, drawn = time.monotonic() + (_REDRAW_S if live else _LOG_EVERY_S), True

    try:
        yield show
    finally:
        if live and drawn:
            click.echo(f"\r{'':78}\r", nl=False, err=True)


def _coloured(line: str, verdict: str) -> str:
    if line.startswith("#"):
        return click.style(line, bold=True, fg=_COLOURS.get(verdict) if line[1] == " " else None)
    if line.startswith((">", "Note:")):
        return click.style(line, fg="yellow")
    return _BOLD.sub(lambda found: click.style(found[1], bold=True), line)
