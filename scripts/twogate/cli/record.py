"""`twogate record`."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from twogate.base.errors import TwogateError
from twogate.base.reading import safe_name
from twogate.cli import options
from twogate.model.runs import RUN_STATUSES, Run, RunStatus

_FOR_A_HOOK = {"hook", "log", "home"}
_MEASURED = {"status", "error", "duration_s", "at", "dry_run"}


class _Record(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse, and refuse a command that does not follow `--`, so that no stray word is run."""
        after_dashes = tuple(args[args.index("--") + 1 :]) if "--" in args else ()
        rest = super().parse_args(ctx, args)
        if not ctx.resilient_parsing and ctx.params["wrapped"] != after_dashes:
            ctx.fail("Give one NAME, then --, then the command.")
        return rest


@click.command(cls=_Record)
@click.argument("name", required=False)
@click.argument("wrapped", nargs=-1, metavar="[-- COMMAND...]")
@click.option(
    "--status", type=click.Choice(RUN_STATUSES), help="[default: failed if --error, else success]"
)
@click.option("--error", default="", help="What went wrong. Tokens in it are masked.")
@click.option(
    "--duration", "duration_s", type=options.DURATION, metavar="TIME", help="Such as 90s or 2m."
)
@click.option("--score", type=click.FloatRange(1, 5), help="The output's quality.")
@click.option("--flag", "flags", multiple=True, help="A quality flag; may be repeated.")
@click.option("--input-tokens", type=click.IntRange(0, 10**12), metavar="N")
@click.option("--output-tokens", type=click.IntRange(0, 10**12), metavar="N")
@click.option("--cached-tokens", type=click.IntRange(0, 10**12), metavar="N")
@click.option("--cost-usd", type=click.FloatRange(0, 10**9), metavar="DOLLARS")
@click.option("--tool-calls", type=click.IntRange(0, 10**9), metavar="N")
@click.option("--tool-errors", type=click.IntRange(0, 10**9), metavar="N")
@click.option(
    "--skill-version", "version", default="", help="Such as 1.4.  [default: a hash of its SKILL.md]"
)
@click.option("--url", default="", help="A link to the run.")
@click.option("--model", default="", help="The model that did the work.")
@click.option(
    "--schedule", metavar="CRON", help="When it is due, so that silence shows; 'off' retires it."
)
@click.option("--timezone", metavar="ZONE", help="The schedule's zone.  [default: this machine's]")
@click.option(
    "--log", type=click.Path(path_type=Path), help="[default: the home's memory/runs.jsonl]"
)
@click.option(
    "--hook", is_flag=True, help="Read a Claude Code hook's JSON from stdin; always exit 0."
)
@options.common("home", "at", "dry_run")
def command(
    given: options.Common,
    name: str | None,
    wrapped: tuple[str, ...],
    status: RunStatus | None,
    schedule: str | None,
    timezone: str | None,
    log: Path | None,
    hook: bool,
    **details: Any,
) -> None:
    """Append a run to the run log, or run a command and record how it went.

    A command that prints the JSON of `claude -p` or `codex exec` gives its error, tokens and cost.

    Example: twogate record backup --schedule "0 3 * * *" -- ./backup.sh
    """
    ctx = click.get_current_context()
    typed = {
        key for key in ctx.params if ctx.get_parameter_source(key) is ParameterSource.COMMANDLINE
    }
    if hook or (typed <= _FOR_A_HOOK and not sys.stdin.isatty()):
        payload = sys.stdin.buffer.read()
        if hook or payload.strip():
            from twogate.skills.hook import record_hook

            in_home = given.home / "memory" / "runs.jsonl" if given.home else None
            record_hook(payload, log or in_home)
            return
    from twogate.skills import record

    if name is None:
        ctx.fail("Name the skill or job, as in: twogate record backup -- ./backup.sh")
    if math.isnan(details["score"] or 0):
        ctx.fail("--score must be a number from 1 to 5.")
    if math.isnan(details["cost_usd"] or 0):
        ctx.fail("--cost-usd must be a number.")
    if (details["tool_errors"] or 0) > (details["tool_calls"] or 0):
        ctx.fail("--tool-errors needs --tool-calls, and cannot be more than that.")
    if wrapped and typed & _MEASURED:
        ctx.fail("With a COMMAND, leave out --status, --error, --duration, --at and --dry-run.")
    skill = safe_name(name, "skill's name")
    details["version"] = details["version"] or record.installed_version(skill)
    run = Run(skill, given.at, status or ("failed" if details["error"] else "success"), **details)
    due = record.checked_schedule(skill, schedule, timezone, given.at) if schedule else None
    find_log = partial(record.log_path, log, given.home)
    if due:
        with _only_warning() if wrapped else nullcontext():
            record.record_schedule(find_log(), due, given.writer)
    if wrapped:
        from twogate.skills.child import run_child

        ending = run_child(wrapped)
        with _only_warning():
            record.record_command(find_log(), run, ending, given.writer)
        ctx.exit(ending.exit_code)
    # Declaring a schedule is no evidence that the job ran.
    if not due or typed & {"status", *details}:
        record.record_run(find_log(), run, given.writer)
    given.print_dry_run()


@contextmanager
def _only_warning() -> Iterator[None]:
    """Turn trouble with the log into a warning: it must not stop a job, or change its exit code."""
    try:
        yield
    except (TwogateError, OSError) as error:
        options.warn(f"not recorded: {error}")
