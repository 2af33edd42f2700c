"""What only a terminal gets: colour, sparklines and progress. A pipe gets plain Markdown."""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

import click

from twogate.base.secrets import mask
from twogate.base.text import one_line

_COLOURS = {"healthy": "green", "findings": "red", "unknown": "yellow"}
_BOLD = re.compile(r"(?<!\\)\*\*(.+?)\*\*")
# A command in backticks, or a block of code, is there to be copied and keeps its backslashes.
_CODE_OR_ESCAPE = re.compile(r"(?s:^```.*?^```)|`[^`\n]*`|\\([!-/:-@\[-`{-~])", re.MULTILINE)
_WIDEST = 78
_QUIET_S = 1.0  # work that ends sooner shows no progress
_REDRAW_S = 0.1


class ShowStep(Protocol):
    def __call__(self, step: str, done: float | None = None, /) -> None:
        """Show a step. `done` is the share of the work that is behind, if that is known."""


def is_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def print_markdown(text: str, verdict: str = "") -> None:
    if is_terminal():
        text = "".join(_coloured(line, verdict) + "\n" for line in text.splitlines())
        text = _CODE_OR_ESCAPE.sub(lambda found: found[1] or found[0], text)
        text = click.unstyle(text) if os.environ.get("NO_COLOR") else text
    click.echo(text, nl=False)


@contextmanager
def progress(doing: str) -> Iterator[ShowStep]:
    """Gives a function to call with each step. It draws one line, and only in a terminal."""
    live, drawn = sys.stderr.isatty() and os.environ.get("TERM") != "dumb", False
    width, began = _progress_width(), time.monotonic()
    due = began + _QUIET_S

    def show(step: str, done: float | None = None) -> None:
        nonlocal due, drawn
        if live and (now := time.monotonic()) >= due:
            estimate = (
                f" ({done:.0%}, {_time_left((now - began) * (1 - done) / done)})" if done else ""
            )
            estimate = estimate if 2 * len(estimate) < width else ""
            line = one_line(mask(f"{doing} {step}"), width - len(estimate)) + estimate
            click.echo(f"\r{line:{width}}", nl=False, err=True)
            due, drawn = now + _REDRAW_S, True

    try:
        yield show
    finally:
        if drawn:
            click.echo(f"\r{'':{width}}\r", nl=False, err=True)


def _time_left(seconds: float) -> str:
    return (
        f"about {seconds / 60:.0f} min left"
        if seconds > 90
        else f"about {seconds + 0.5:.0f} s left"
    )


def _progress_width() -> int:
    """How long the progress line may be. One that wrapped could not be drawn over."""
    with suppress(OSError, ValueError):
        if columns := os.get_terminal_size(sys.stderr.fileno()).columns:
            return max(1, min(_WIDEST, columns - 1))
    return _WIDEST


def _coloured(line: str, verdict: str) -> str:
    if line.startswith("#"):
        return click.style(line, bold=True, fg=_COLOURS.get(verdict) if line[1] == " " else None)
    if line.startswith((">", "Note:")):
        return click.style(line, fg="yellow")
    return _BOLD.sub(lambda found: click.style(found[1], bold=True), line)
