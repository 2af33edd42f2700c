"""The `twogate` command: finds a subcommand, and turns errors into messages and exit codes."""

import io
import os
import sys
from importlib import import_module
from typing import Any, cast

import click

from twogate import __version__
from twogate.base.errors import InputError, TwogateError, did_you_mean
from twogate.base.secrets import mask

# In the order of use. Each but those of healing is the `command` of the module with its name.
JOBS = {
    "Set up": ("init", "add", "watch", "doctor", "export"),
    "Check and investigate": ("refresh", "check", "explain", "release", "backtest"),
    "Correct and review": ("incident", "chronic", "accept", "unpin", "self-review"),
    "Watch skills and jobs": ("analytics", "review", "skill-health", "record"),
    "Grade and repair skills": ("score", "evals", "repair"),
}
COMMANDS = tuple(name for names in JOBS.values() for name in names)
_HEALING = ("score", "evals", "repair", "self-review")
# As a shell reports these two. click would exit with 1, which here means findings.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("-", "_")
        if cmd_name in _HEALING:
            return cast(click.Command, getattr(import_module("twogate.healing.commands"), name))
        if cmd_name in COMMANDS:
            return cast(click.Command, import_module(f"twogate.cli.{name}").command)
        if ctx.resilient_parsing:
            return None
        ctx.fail(f"No such command '{cmd_name}'. {did_you_mean(cmd_name, COMMANDS)}")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        column = max(map(len, COMMANDS))
        for job, names in JOBS.items():
            commands = ((name, cast(click.Command, self.get_command(ctx, name))) for name in names)
            with formatter.section(job):
                formatter.write_dl(
                    [(name.ljust(column), each.get_short_help_str(200)) for name, each in commands]
                )

    def invoke(self, ctx: click.Context) -> Any:
        for name in ("stdout", "stderr"):
            if (stream := getattr(sys, name)) is None:  # closed with `>&-`, for the exit code alone
                setattr(sys, name, io.StringIO())
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="replace")  # cron often runs in an ASCII locale
        try:
            return super().invoke(ctx)
        except TwogateError as error:
            failure = error
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            _discard_output()
            ctx.exit(_PIPE_CLOSED)
        except MemoryError:
            failure = InputError("out of memory", "Split the input, or allow more memory.")
        except OSError as error:
            remedy = "Check the path, its permissions and the free space."
            failure = InputError(error.strerror or str(error), remedy, str(error.filename or ""))
        click.echo(mask(str(failure)), err=True)
        ctx.exit(failure.exit_code)


def _discard_output() -> None:
    """Point stdout at nothing, or Python would try the closed pipe again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="twogate")
def twogate() -> None:
    """Report what is both outside its baseline and felt by users.

    Try it with no set-up: twogate check metrics.csv
    """
