"""`twogate add`."""

import click

from twogate.cli import options


@click.command("add")
@click.argument("name")
@click.argument("source", nargs=-1)
@options.evidence_options
@options.common("home", "at", "dry_run")
def command(
    given: options.Common,
    name: str,
    source: tuple[str, ...],
    logs: tuple[str, ...],
    spans: tuple[str, ...],
) -> None:
    """Write healthchecks/NAME.md from a look at a path or URL.

    SOURCE is a Prometheus URL, whose services, hosts and databases are found; a metrics file, run
    log, OTLP JSON file, aeon repository or database file; `claude` or `codex`; github:OWNER/REPO;
    or a postgresql://, cloudwatch://REGION/NAMESPACE or datadog://SITE URL.

    It may also be Grafana dashboards, Prometheus alert rules, and Sloth, OpenSLO or Pyrra
    objectives, followed by the URL of their Prometheus. If NAME exists, these are added to it.

    With --logs or --spans and no SOURCE, those are added to the healthcheck NAME.

    \b
    Example: twogate add web-api data/web-api.csv
             twogate add shop http://localhost:9090 --logs /var/log/shop
             twogate add checkout dashboard.json alerts.yml http://localhost:9090
    """
    from twogate.evidence.places import tables_for
    from twogate.setup.add.command import add
    from twogate.setup.add.evidence import add_evidence
    from twogate.setup.add.report import added_report

    found = given.require_home()
    tables = tables_for(logs, spans, found.root)
    if not source and not tables:
        raise click.UsageError("Missing argument 'SOURCE...'.")
    added = add(found, name, source, given.at, given.writer) if source else None
    said = [added_report(added, found, has_evidence=bool(tables))] if added else []
    said += [add_evidence(found, name, tables, given.writer)] if tables else []
    if given.dry_run:
        given.print_dry_run()
    else:
        click.echo("\n".join(said))
