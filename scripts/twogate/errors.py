"""Errors that a user can act on. Each says where, what was found and what to do."""

from collections.abc import Iterable

_EXTRAS = {
    "aws": "boto3",
    "sql": "'psycopg[binary]' duckdb",
    "notify": "apprise",
    "html": "matplotlib",
}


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
    # A bundle laid down by `init` has no pyproject.toml, so the packages are named as well.
    remedy = (
        f"Run `pip install {_EXTRAS[extra]}`, or `pip install '.[{extra}]'` in twogate's checkout."
    )
    return InputError(f"{feature} needs the '{extra}' extra", remedy)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A remedy for a name that matched nothing: the nearest one, or else the choices."""
    import difflib

    choices = sorted(known)
    if close := difflib.get_close_matches(name, choices, n=1):
        return f"Did you mean '{close[0]}'?"
    more = f" and {len(choices) - 12} more" if len(choices) > 12 else ""
    return f"Choose from: {', '.join(choices[:12])}{more}." if choices else ""
