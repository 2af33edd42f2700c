"""Errors that a user can act on. Each says where, what was found and what to do."""

from collections.abc import Iterable

from twogate.base.text import first_few

_EXTRAS = {
    "aws": "boto3",
    "sql": "'psycopg[binary]' duckdb",
    "notify": "apprise",
    "html": "jinja2 matplotlib",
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


class LimitError(InputError):
    """Input past a stated limit. It is not worth reading again without the line at fault."""


class NewerFormatError(InputError):
    """A file that a later twogate wrote. Guessing at it could lose what it holds."""

    def __init__(self, problem: str, where: str) -> None:
        super().__init__(problem, "Upgrade twogate; nothing was changed.", where)


class SourceError(TwogateError):
    """Something outside could not be reached, or refused."""

    exit_code = 3


def refuse_newer(written: object, known: int, where: str) -> None:
    """Raise NewerFormatError if `written`, the `format` that a file gives, is above `known`."""
    if isinstance(written, int | float) and written > known:
        problem = f"this file is in format {written}, newer than the {known} that twogate knows"
        raise NewerFormatError(problem, where)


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
    return f"Choose from: {first_few(choices, 12)}." if choices else ""
