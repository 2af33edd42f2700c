"""Errors that a user can act on. Each says where, what was found and what to do."""

from collections.abc import Iterable


class TwogateError(Exception):
    """Printed as one message, never as a traceback."""

    exit_code = 2

    def __init__(self, problem: str, remedy: str = "", where: str = "") -> None:
        self.problem, self.remedy, self.where = problem, remedy, where
        message = f"{problem.rstrip('.')}. {remedy}".strip()
        super().__init__(f"{where}: {message}" if where else message)


class InputError(TwogateError):
    """Bad usage, configuration or data. `where` is `file:line` when there is one."""


class SourceError(TwogateError):
    """Something outside could not be reached, or refused."""

    exit_code = 3


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(
        f"{feature} needs the '{extra}' extra",
        f"In twogate's folder, run: pip install '.[{extra}]'",
    )


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A remedy for a name that matched nothing: the nearest one, or else the choices."""
    import difflib

    choices = sorted(known)
    if close := difflib.get_close_matches(name, choices, n=1):
        return f"Did you mean '{close[0]}'?"
    more = f" and {len(choices) - 12} more" if len(choices) > 12 else ""
    return f"Choose from: {', '.join(choices[:12])}{more}." if choices else ""
