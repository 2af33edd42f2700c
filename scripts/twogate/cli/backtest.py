"""`twogate backtest`."""

from functools import partial
from pathlib import Path

import click

from twogate.cli import options, terminal
from twogate.errors import InputError


@click.command("backtest")
@click.argument("targets", nargs=-1, metavar="[TARGET]...", shell_complete=options.complete_target)
@click.option(
    "--from",
    "start",
    type=options.TIME,
    metavar="TIME",
    help="[default: the first data; for a backend, 30 days back]",
)
@click.option("--to", "end", type=options.TIME, metavar="TIME", help="[default: the last data]")
@click.option(
    "--every",
    type=options.DURATION,
    metavar="DURATION",
    help="Between checks.  [default: each sample; 1h for a fleet]",
)
@click.option(
    "--against",
    metavar="HOME|REV",
    help="Compare with the living files of another home or git revision.",
)
@options.env_option
@options.home_option
@options.at_option
@options.format_option("html")
def command(
    targets: tuple[str, ...],
    start: float | None,
    end: float | None,
    every: float | None,
    against: str | None,
    env: str,
    home: Path | None,
    at: float,
    form: str,
) -> None:
    """Replay history: what would `check` have told you?

    \b
    Example: twogate backtest web-api --from 2026-03-01 --against HEAD
    """
    from twogate.outputs import backtests
    from twogate.workflows.backtest import backtest
    from twogate.workflows.targets import arguments_or_all, resolve
    from twogate.workflows.versions import other_living

    if start is not None and start > min(end or at, at):
        raise InputError("--from is later than the end of the replay", "Give an earlier --from.")
    arguments, replays, results = arguments_or_all(targets, home, env), [], []
    with terminal.progress("Replaying") as step:
        for count, target in enumerate([resolve(each, home, env) for each in arguments], 1):
            label = f"{target.name} ({count} of {len(arguments)})"
            run = partial(
                backtest, target, start, min(end or at, at), every, to_end=end is not None
            )
            run = partial(run, progress=lambda day, label=label: step(f"{label}: {day}"))
            other = run(living=other_living(against, target.home)).timeline if against else None
            replay = run()
            replays += [replay] if form == "html" else []
            results.append((target.name, (replay.start, replay.end), replay.timeline, other))
            for note in replay.notes:
                options.warn(f"{target.name}: {note}")
    if form == "json":
        options.print_json({"reports": [backtests.as_json(*result) for result in results]})
    elif form == "html":
        from twogate.workflows.charts import backtest_page

        click.echo(backtest_page(replays))
    else:
        terminal.print_markdown("\n".join(backtests.as_markdown(*result) for result in results))
