"""`twogate check`."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from twogate.base.errors import InputError
from twogate.base.secrets import mask
from twogate.base.text import one_line
from twogate.base.writing import Writer
from twogate.cli import options, terminal

if TYPE_CHECKING:
    from twogate.followup.notify import Unsaved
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
    "--every",
    type=options.DURATION,
    metavar="DURATION",
    help="Keep checking at this interval, and refresh when that is due.",
)
@click.option(
    "--sensitivity",
    type=click.Choice(("low", "normal", "high")),
    help="For every metric of a service: low reports only the largest moves.",
)
@click.option("--full", is_flag=True, help="List every series, not a summary by component.")
@options.common(html=True)
def command(
    given: options.Common,
    targets: tuple[str, ...],
    window: float | None,
    skill: str | None,
    record: bool,
    notify: bool,
    every: float | None,
    sensitivity: Sensitivity | None,
    full: bool,
) -> None:
    """Give the verdict on healthchecks, metrics files or fleets.

    Exits 0 when healthy, 1 on findings, 2 on bad input, 3 when something could not be judged.
    With --every it prints the report when that changes, and exits 0 when it is stopped.

    \b
    Example: twogate check web-api --window 72h
    """
    from twogate.model.report import exit_code

    request = _Request(targets, window, skill, record, notify, sensitivity, given)
    if every:
        _keep_watch(request, every, given.at, given.form, full)
        return
    with terminal.progress("Checking") as step:
        step(", ".join(arguments := request.arguments()))
        results = request.check(arguments, given.at)
    results = request.follow_up(results, given.writer, options.inform)
    reports = list(map(_report_of, results))
    _warn(results, given.at, lambda line: click.echo(line, err=True))
    _print(arguments, results, reports, given.form, full)
    if record or notify:
        given.print_dry_run()
    click.get_current_context().exit(exit_code(reports))


@dataclass(frozen=True)
class _Request:
    """What to check. The home is read anew for each check, so that a watch sees edits."""

    targets: tuple[str, ...]
    window: float | None
    skill: str | None
    record: bool
    notify: bool
    sensitivity: Sensitivity | None
    given: options.Common

    def arguments(self) -> list[str]:
        from twogate.home.targets import arguments_or_all, fleets_among

        arguments = arguments_or_all(self.targets, self.given.home, self.given.env)
        return fleets_among(arguments, self.given.home, self.given.env) if self.skill else arguments

    def check(self, arguments: list[str], at: float) -> list[Checked | Report]:
        """Returns a result for each argument. One's bad input hides no other's findings."""
        from twogate.home.targets import Target
        from twogate.monitor.evaluate import evaluate

        found = [self._target(argument, at) for argument in arguments]
        targets, since = [each for each in found if isinstance(each, Target)], {}
        if self.record or self.notify:
            from twogate.followup.run import last_checked

            since = last_checked(targets, at, self.record, self.notify)
        checks = iter(evaluate(targets, at, self.window, self.skill, since).checks)
        return [next(checks) if isinstance(each, Target) else each for each in found]

    def follow_up(
        self,
        results: list[Checked | Report],
        writer: Writer,
        say: Callable[[str], None],
        unsaved: Unsaved | None = None,
    ) -> list[Checked | Report]:
        """Records and notifies as asked. Returns the results with any error in doing so."""
        if not (self.record or self.notify):
            return results
        from twogate.followup.run import record_and_notify
        from twogate.monitor.check import Checked

        checks = [each for each in results if isinstance(each, Checked)]
        done = iter(record_and_notify(checks, writer, self.record, self.notify, say, unsaved))
        return [next(done).checked if isinstance(each, Checked) else each for each in results]

    def _target(self, argument: str, at: float) -> Target | Checked | Report:
        """Returns the target, or else the result that says why there is none."""
        from twogate.home.targets import resolve_readable, stand_in, with_sensitivity
        from twogate.model.check_limits import CheckLimits
        from twogate.model.report import Report
        from twogate.monitor.check import Checked

        try:
            target = resolve_readable(argument, self.given.home, self.given.env)
            return with_sensitivity(target, self.sensitivity)
        except InputError as error:
            report = Report(
                argument, at, self.window or CheckLimits.window_s, error=mask(str(error))
            )
        other = stand_in(argument, self.given.home, self.given.env) if self.notify else None
        return Checked(other, replace(report, healthcheck=other.name)) if other else report


def _keep_watch(request: _Request, every_s: float, start: float, form: str, full: bool) -> None:
    """Checks until it is stopped. With `--at`, its clock runs on from there."""
    from twogate.followup.watch import Watch
    from twogate.monitor.check import Checked
    from twogate.monitor.json_report import reports_json

    if every_s < 1 or form == "html" or request.given.dry_run:
        problem = "is under 1s" if every_s < 1 else "does not go with --dry-run or --format html"
        raise InputError(f"--every {problem}", "Try: twogate check --every 30s --record --notify")
    request.arguments()  # a slip in the command itself ends it at once
    is_set = click.get_current_context().get_parameter_source("at") != ParameterSource.DEFAULT
    watch, shown, ahead_s = (
        Watch(options.inform),
        list[object](),
        start - options.now() if is_set else 0,
    )

    def check() -> None:
        arguments, at = request.arguments(), options.now() + ahead_s
        results = request.check(arguments, at)
        with watch.writing():
            results = request.follow_up(results, Writer(), watch.say, watch.unsaved)
        watch.refresh_if_due([r for r in results if isinstance(r, Checked)], at, request.given.env)
        reports = list(map(_report_of, results))
        _warn(results, at, watch.say)
        if form == "json":
            click.echo(json.dumps({"schema": 1, **reports_json(reports)}, allow_nan=False))
        elif (gist := list(map(_gist, reports))) != shown:
            _print(arguments, results, reports, form, full)
            shown[:] = gist

    watch.keep(check, every_s)


def _gist(report: Report) -> object:
    """Returns what must change for a watch to print a report again."""
    findings = {(each.subject, each.end is None) for each in report.findings}
    return report.healthcheck, findings, {gap.subject for gap in report.unknown}, report.error


def _report_of(result: Checked | Report) -> Report:
    from twogate.model.report import Report

    return result if isinstance(result, Report) else result.report


def _warn(results: list[Checked | Report], at: float, say: Callable[[str], None]) -> None:
    from twogate.home.files import idle_entry_notes
    from twogate.monitor.check import Checked

    entries = [e for each in results if isinstance(each, Checked) for e in each.rules.chronic]
    for note in dict.fromkeys(idle_entry_notes([entry for entry in entries if entry.fault], at)):
        say(one_line(mask(f"warning: {note}")))
    for error in dict.fromkeys(report.error for report in map(_report_of, results) if report.error):
        say(error)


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
