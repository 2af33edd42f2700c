"""`twogate incident`."""

import click

from twogate.base.text import escape_markdown as plain
from twogate.base.text import first_few
from twogate.base.times import iso
from twogate.cli import options
from twogate.model.incident_rows import IncidentRow


@click.group("incident")
def command() -> None:
    """List, confirm or dismiss what `check --record` wrote down.

    \b
    Example: twogate incident confirm INC-007 --note "Bad deploy."
    """


@command.command("list")
@options.common("home", "form")
def list_incidents(given: options.Common) -> None:
    """Show the recorded incidents.

    \b
    Example: twogate incident list
    """
    from dataclasses import asdict

    from twogate.home.files import read_home_files
    from twogate.monitor.json_report import time_json

    records = [record for _, record in read_home_files(given.require_home()).baselines.incidents]
    if given.form == "json":
        rows = [asdict(r) | {"start": iso(r.start), "end": time_json(r.end)} for r in records]
        options.print_json({"incidents": rows})
        return
    by_id: dict[str, list[IncidentRow]] = {}
    for record in records:
        by_id.setdefault(record.id, []).append(record)
    for name, parts in by_id.items():
        first = parts[0]
        what = first_few([f"{part.subject} {part.kind}" for part in parts], 4)
        end = "now" if any(p.end is None for p in parts) else iso(max(p.end or 0 for p in parts))
        span = f"{iso(min(part.start for part in parts))} to {end}"
        where = ", ".join(dict.fromkeys(part.healthcheck for part in parts))
        links = [f"Likely cause: {first.cause}."] if first.cause else []
        links += [f"Issue: {issue}." for issue in dict.fromkeys(p.issue for p in parts) if issue]
        line = " ".join(
            [f"{name} ({first.review}) in {where}: {what}; {span}.", *links, first.note]
        )
        click.echo(f"- {plain(line)}")
    if not records:
        click.echo("No incident is recorded.")


def _add_review(verb: str, review: str, effect: str) -> None:
    @command.command(
        verb,
        help=f"Mark an incident {review}: {effect}\n\nFor trouble that a refresh holds and no "
        "check recorded, give the healthcheck's name in place of ID, and the SUBJECT."
        f"\n\n\b\nExample: twogate incident {verb} INC-007",
    )
    @click.argument("name", metavar="ID")
    @click.argument("subject", required=False)
    @click.option("--note", default="", help="What it turned out to be.")
    @options.common("env", "home", "at", "dry_run")
    def mark(given: options.Common, name: str, subject: str | None, note: str) -> None:
        from twogate.followup.review import record_held, review_incident

        if subject:
            rows = record_held(given.target(name), subject, review, note, given.at, given.writer)
            each = ", ".join(f"{row.id} at {iso(row.start)}" for row in rows)
            given.print_done(f"Recorded and {review} {each}: {effect}")
            return
        issues = review_incident(given.require_home(), name, review, note, given.at, given.writer)
        told = [f"{i.id} {'has a note of it' if i.is_open else 'is closed'}." for i in issues]
        given.print_done(" ".join([f"{name} is {review}: {effect}", *told]))


_add_review("confirm", "confirmed", "refreshes leave it out of the baseline.")
_add_review("dismiss", "dismissed", "refreshes mute similar noise for 30 days.")
