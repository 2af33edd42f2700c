"""`twogate backtest`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Literal

import click

from twogate.base.errors import InputError, TwogateError
from twogate.base.secrets import mask
from twogate.cli import options, terminal

if TYPE_CHECKING:
    from twogate.investigate.backtest import Replay
    from twogate.investigate.backtest_report import Failed, Replayed
    from twogate.model.series import Sensitivity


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
    help="Compare with the thresholds, pins and entries of another home or git revision.",
)
@click.option(
    "--sensitivity",
    type=click.Choice(("low", "normal", "high", "all")),
    help="Override the healthcheck's own, or compare all three.  [default: all, in Markdown]",
)
@options.common("env", "home", "at", "form", html=True)
def command(
    given: options.Common,
    targets: tuple[str, ...],
    start: float | None,
    end: float | None,
    every: float | None,
    against: str | None,
    sensitivity: Sensitivity | Literal["all"] | None,
) -> None:
    """Replay history: what would `check` have told you?

    \b
    Example: twogate backtest web-api --from 2026-03-01 --against HEAD
    """
    from twogate.home.revisions import other_home_files
    from twogate.home.targets import arguments_or_all, with_sensitivity
    from twogate.investigate.backtest import prepared, replay_together
    from twogate.investigate.backtest_report import Failed

    until = min(end or given.at, given.at)
    if start is not None and start > until:
        raise InputError("--from is later than the end of the replay", "Give an earlier --from.")
    load = partial(prepared, start=start, end=until, to_end=end is not None)
    compare = sensitivity == "all" or not (sensitivity or against or given.form in ("json", "html"))
    level = None if sensitivity == "all" else sensitivity
    outcomes: dict[str, Replay | Failed] = {}
    others: dict[str, Replay] = {}
    with terminal.progress("Replaying") as step:
        for argument in arguments_or_all(targets, given.home, given.env):
            step(argument)
            try:
                target = with_sensitivity(given.target(argument), level)
                if against:
                    others[argument] = load(
                        target, home_files=other_home_files(against, target.home)
                    )
                outcomes[argument] = load(target)
            except TwogateError as error:
                outcomes[argument] = Failed(argument, mask(str(error)), error.exit_code)
        replays = {name: each for name, each in outcomes.items() if not isinstance(each, Failed)}
        groups = [*_together(replays), *_together(others)]
        for count, group in enumerate(groups):
            show = partial(_show_day, step, group[0].target.name, len(groups), count)
            replay_together(group, every, compare=compare, progress=show)
    results = [
        each if isinstance(each, Failed) else _replayed(each, others.get(argument))
        for argument, each in outcomes.items()
    ]
    failures = [result for result in results if isinstance(result, Failed)]
    for message in dict.fromkeys(failure.error for failure in failures):
        click.echo(message, err=True)
    if len(failures) < len(results):
        _print(results, list(replays.values()), given.form)
    click.get_current_context().exit(min((failure.exit_code for failure in failures), default=0))


def _together(replays: Mapping[str, Replay]) -> Iterable[list[Replay]]:
    """Returns the groups to replay: a home's services together, and each path or fleet alone."""
    groups: dict[object, list[Replay]] = {}
    for argument, each in replays.items():
        is_alone = each.fleet or each.target.is_path
        groups.setdefault(argument if is_alone else each.target.home, []).append(each)
    return groups.values()


def _replayed(replay: Replay, other: Replay | None) -> Replayed:
    from twogate.investigate.backtest_report import Replayed

    for note in replay.notes:
        options.warn(f"{replay.target.name}: {note}")
    name, span = replay.target.name, (replay.start, replay.end)
    return Replayed(
        name, span, replay.timeline, other.timeline if other else None, replay.sensitivities
    )


def _show_day(
    step: terminal.ShowStep, name: str, replays: int, before: int, day: str, done: float | None
) -> None:
    step(f"{name}: {day}", (before + (done or 0)) / replays)


def _print(results: list[Replayed | Failed], replays: list[Replay], form: str) -> None:
    from twogate.investigate import backtest_report

    if form == "json":
        options.print_json({"reports": [*map(backtest_report.as_json, results)]})
    elif form == "html":
        from twogate.investigate.html.contents import backtest_page

        click.echo(backtest_page(replays))
    else:
        terminal.print_markdown("\n".join(map(backtest_report.as_markdown, results)))
