"""`twogate check`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from twogate.base.writing import Writer
from twogate.cli import options, terminal

if TYPE_CHECKING:
    from twogate.home.targets import Target
    from twogate.model.report import Report
    from twogate.model.series import Sensitivity
    from twogate.monitor.check import Checked


@click.command("check")
@click.argument("targets", nargs=-1, metavar="[TARGET]...", shell_complete=options.complete_target)
@options.window_option
@click.option("--skill", help="Report on one skill of a fleet.")
@click.option("--record", is_flag=True, help="Write incidents and issues down.")
@click.option("--notify", is_flag=True, help="Send what is news.")
@click.option(
    "--sensitivity",
    type=click.Choice(("low", "normal", "high")),
    help="For every metric of a service: low reports only the largest moves.",
)
@click.option("--full", is_flag=True, help="List every series, not a summary by component.")
@options.env_option
@options.home_option
@options.at_option
@options.format_option("html")
@options.dry_run_option
def command(
    targets: tuple[str, ...],
    window: float | None,
    skill: str | None,
    record: bool,
    notify: bool,
    sensitivity: Sensitivity | None,
    full: bool,
    env: str,
    home: Path | None,
    at: float,
    form: str,
    dry_run: bool,
) -> None:
    """Give the verdict on healthchecks, metrics files or fleets.

    Exits 0 when healthy, 1 on findings, 2 on bad input, 3 when something could not be judged.

    \b
    Example: twogate check web-api --window 72h
    """
    from twogate.home.targets import arguments_or_all, fleets_among
    from twogate.model.report import Report, exit_code
    from twogate.monitor.evaluate import evaluate

    arguments, writer = arguments_or_all(targets, home, env), Writer(dry_run)
    arguments = fleets_among(arguments, home, env) if skill else arguments
    results: list[Checked | Report]
    found = [_target_or_error(each, home, env, at, window, sensitivity) for each in arguments]
    with terminal.progress("Checking") as step:
        step(", ".join(arguments))
        resolved, since = [t for t in found if not isinstance(t, Report)], {}
        if record or notify:
            from twogate.followup.run import last_checked

            since = last_checked(resolved, at, record, notify)
        checked = evaluate(resolved, at, window, skill, since).checks
    if record or notify:
        from twogate.followup.run import record_and_notify

        done = record_and_notify(checked, writer, record, notify, options.inform)
        checked = [each.checked for each in done]
    ready = iter(checked)
    results = [result if isinstance(result, Report) else next(ready) for result in found]
    reports = [result if isinstance(result, Report) else result.report for result in results]
    _warn(results, reports, at)
    _print(arguments, results, reports, form, full)
    if record or notify:
        options.print_dry_run(writer, err=form != "markdown")
    click.get_current_context().exit(exit_code(reports))


def _target_or_error(
    argument: str,
    home: Path | None,
    env: str,
    at: float,
    window: float | None,
    sensitivity: Sensitivity | None,
) -> Target | Report:
    """Bad input becomes a report's `error`, so that it hides no other target's findings."""
    from twogate.base.errors import InputError
    from twogate.base.secrets import mask
    from twogate.home.targets import resolve_readable, with_sensitivity
    from twogate.model.check_limits import CheckLimits
    from twogate.model.report import Report

    try:
        return with_sensitivity(resolve_readable(argument, home, env), sensitivity)
    except InputError as error:
        return Report(argument, at, window or CheckLimits.window_s, error=mask(str(error)))


def _warn(results: list[Checked | Report], reports: list[Report], at: float) -> None:
    from twogate.home.files import idle_entry_notes
    from twogate.monitor.check import Checked

    entries = [e for each in results if isinstance(each, Checked) for e in each.rules.chronic]
    for note in dict.fromkeys(idle_entry_notes([entry for entry in entries if entry.fault], at)):
        options.warn(note)
    for error in dict.fromkeys(report.error for report in reports if report.error):
        click.echo(error, err=True)


def _print(
    arguments: list[str],
    results: list[Checked | Report],
    reports: list[Report],
    form: str,
    full: bool,
) -> None:
    from twogate.monitor.check import Checked
    from twogate.monitor.json_report import reports_json
    from twogate.monitor.markdown_report import render_all

    if form == "json":
        options.print_json(reports_json(reports))
    elif form == "html":
        from twogate.investigate.html.contents import check_page

        click.echo(check_page(results))
    elif len(reports) > 1 or not reports[0].error or reports[0].findings:
        paths = [
            argument if isinstance(result, Checked) and result.target.is_path else ""
            for argument, result in zip(arguments, results, strict=True)
        ]
        texts = render_all(reports, paths, terminal.is_terminal(), full)
        for index, (text, verdict) in enumerate(texts):
            terminal.print_markdown(("\n" if index else "") + text, verdict)
