"""`twogate chronic`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from twogate.base.text import escape_markdown as plain
from twogate.cli import options

if TYPE_CHECKING:
    from twogate.home.chronic import Written

_cause = click.option("--cause", default="", help="The mechanism that was found.")
_ceiling = click.option(
    "--ceiling", default="", help="When it is actionable again: '> 900 for 15m'."
)
_when = click.option(
    "--when", default="", help="Days, hours and a zone (UTC): 'Mon-Fri 02:00-03:00 Europe/Berlin'."
)
_expires = click.option(
    "--expires", default="", help="A date, a duration or 'never'.  [default: 90d]"
)


@click.group("chronic")
def command() -> None:
    """Edit and audit references/known-chronic.md.

    \b
    Example: twogate chronic list
    """


@command.command("add")
@click.argument("title")
@click.option("--match", required=True, help="'healthcheck / subject', with globs.")
@_cause
@_ceiling
@_when
@click.option("--pattern", default="", help="What it looks like.  [default: TITLE]")
@click.option("--error", default="", help="For a skill: text that its error must contain.")
@click.option("--release-only", is_flag=True, help="Mute only in `twogate release`.")
@_expires
@options.common("home", "at", "dry_run")
def add(given: options.Common, title: str, release_only: bool, **fields: str) -> None:
    """Write a complete entry. It needs a cause and a ceiling.

    \b
    Example: twogate chronic add "Nightly export" --match "web-api / p99_ms"
             --when 02:00-03:00 --cause "The export scans orders." --ceiling "> 900"
    """
    from twogate.setup.chronic import add_entry

    values = _fields({**fields, "only_during": "releases" if release_only else ""})
    _show("Added", *add_entry(given.require_home(), title, values, given.at, given.writer), given)


@command.command("accept")
@click.argument("title")
@_cause
@_ceiling
@_when
@_expires
@options.common("home", "at", "dry_run")
def accept(given: options.Common, title: str, **fields: str) -> None:
    """Put a proposed entry in force, or renew an expired one.

    \b
    Example: twogate chronic accept "web-api p99_ms rises at 02:00-02:45" --cause "The export."
    """
    from twogate.setup.chronic import accept_entry

    home, values = given.require_home(), _fields(fields)
    _show("Accepted", *accept_entry(home, title, values, given.at, given.writer), given)


@command.command("reject")
@click.argument("title")
@options.common("home", "dry_run")
def reject(given: options.Common, title: str) -> None:
    """Turn an entry down: it mutes nothing, and is not proposed again.

    \b
    Example: twogate chronic reject "web-api p99_ms rises at 02:00-02:45"
    """
    from twogate.setup.chronic import reject_entry

    reject_entry(given.require_home(), title, given.writer)
    given.print_done(f'Rejected "{title}".')


@command.command("list")
@options.common("home", "at", "form")
def list_entries(given: options.Common) -> None:
    """Show each entry and whether it is in force.

    \b
    Example: twogate chronic list --format json
    """
    from twogate.home.chronic_fields import FIELDS
    from twogate.home.files import read_home_files

    written, at = read_home_files(given.require_home()).chronic.written, given.at
    if given.form == "json":
        rows = [
            {"title": w.entry.title, "state": w.entry.state(at), "fault": w.entry.fault or None}
            | {each.key: w.values.get(each.label) for each in FIELDS}
            for w in written
        ]
        options.print_json({"entries": rows})
        return
    for each in written:
        entry = each.entry
        click.echo(f"- {plain(entry.title)} ({entry.state(at)}): {plain(entry.fault or each.gist)}")
    if not written:
        click.echo("There are no entries.")


@command.command("audit")
@click.option(
    "--period", type=options.DURATION, default="30d", metavar="DURATION", help="To replay (30d)."
)
@options.common("home", "at", "form")
def audit(given: options.Common, period: float) -> None:
    """Find entries that are expired, unused or near their ceiling.

    \b
    Example: twogate chronic audit --period 14d
    """
    from twogate.setup import chronic

    audits = chronic.audit(given.require_home(), given.at, period)
    if given.form == "json":
        rows = [{"title": a.entry.title, "state": a.state, "detail": a.detail} for a in audits]
        options.print_json({"entries": rows})
        return
    lines = [f"- {plain(a.entry.title)} ({a.state}): {plain(a.detail)}" for a in audits]
    click.echo("\n".join(lines) or "There are no entries.")


def _fields(values: dict[str, str]) -> dict[str, str]:
    """The options' values, by their fields' labels in the file."""
    from twogate.home.chronic_fields import FIELDS

    return {each.label: values[each.key] for each in FIELDS if each.key in values}


def _show(verb: str, written: Written, warnings: list[str], given: options.Common) -> None:
    for warning in warnings:
        options.warn(warning)
    entry = written.entry
    given.print_done(f'{verb} "{entry.title}" ({entry.where}): mutes {written.gist}.')
