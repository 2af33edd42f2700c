"""`twogate explain`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from twogate.cli import options, terminal

if TYPE_CHECKING:
    from twogate.investigate.explain import Question


@click.command("explain")
@click.argument("target", shell_complete=options.complete_target)
@click.argument("subject", default="")
@click.option(
    "--since",
    type=options.TIME,
    metavar="TIME",
    help="Rank the causes of trouble that began then. Needs no baseline.",
)
@click.option(
    "--calls",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CSV file of caller,callee rows.",
)
@options.evidence_options
@options.window_option
@click.option(
    "--repo",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Look for commits here.",
)
@options.common("env", "home", "at", "form", html=True)
def command(
    given: options.Common,
    target: str,
    subject: str,
    since: float | None,
    calls: Path | None,
    logs: tuple[str, ...],
    spans: tuple[str, ...],
    window: float | None,
    repo: Path | None,
) -> None:
    """Show why a metric, component or skill fired or did not, and what may have caused it.

    With no SUBJECT, explains the worst incident. With --since, SUBJECT is the symptom, if known.

    \b
    Example: twogate explain web-api p99_ms --at 2026-03-16T12:00Z
    Example: twogate explain export.csv --since 2026-03-16T11:05Z --calls calls.csv
    Example: twogate explain export.csv --since 2026-03-16T11:05Z --logs logs/ --spans traces.json
    """
    from twogate.evidence.places import tables_for, with_tables
    from twogate.investigate.explain import Question
    from twogate.sources.changes import read_calls

    if since is not None and window is not None:
        raise click.UsageError("--since sets the window, so leave out --window.")
    found = given.target(target)
    tables = tables_for(logs, spans, found.healthcheck.root)
    found = replace(found, healthcheck=with_tables(found.healthcheck, tables))
    question = Question(found, given.at, subject, read_calls(calls) if calls else (), repo)
    if since is None:
        _print_explanation(question, window, given.form)
    else:
        _print_ranking(question, since, given.form)


def _print_explanation(question: "Question", window: float | None, form: str) -> None:
    from twogate.investigate.explain import explain
    from twogate.investigate.explain_report import as_json, as_markdown, gate_rows

    found, results = explain(question, window)
    if form == "json":
        options.print_json(as_json(found))
    elif form == "html":
        from twogate.investigate.html.contents import explain_page

        click.echo(explain_page(results, found.incident, found.subject.subject, gate_rows(found)))
    else:
        terminal.print_markdown(as_markdown(found))


def _print_ranking(question: "Question", since: float, form: str) -> None:
    from twogate.investigate.explain import explain_since
    from twogate.investigate.explain_report import ranking_json, ranking_markdown

    ranking, results = explain_since(question, since)
    if form == "json":
        options.print_json(ranking_json(ranking, results[0].report, question.subject))
    elif form == "html":
        from twogate.investigate.html.contents import explain_page

        click.echo(explain_page(results, ranking.incident, question.subject))
    else:
        after = (s.series.between(since, question.at) for each in results for s in each.signals)
        terminal.print_markdown(ranking_markdown(ranking, results[0].report, max(map(len, after))))
