"""What a healthcheck knows of its system besides the numbers: its calls and its changes."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from twogate.base.errors import InputError, SourceError
from twogate.home.targets import Target
from twogate.model.changes import Call, Change
from twogate.model.series import Span
from twogate.monitor.check import Checked
from twogate.sources import changes as kept
from twogate.sources.deploy_log import deploys
from twogate.sources.topology import fetch_calls, fetch_changes


@dataclass
class Surroundings:
    """What one healthcheck knows of its system besides the numbers."""

    calls: list[Call] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    log_errors: list[InputError] = field(default_factory=list)  # what the deploy log did not give


def surroundings(
    target: Target, span: Span, components: Collection[str], repository: Path | None = None
) -> Surroundings:
    """A source that cannot be read gives a note. Raises InputError for a faulty table."""
    healthcheck, settings = target.healthcheck, kept.explain_settings(target.healthcheck)
    found = Surroundings(kept.declared_calls(healthcheck))
    if "deploys" in settings:
        log = healthcheck.root / settings.text("deploys")
        try:
            found.changes, found.log_errors = deploys(log, span, healthcheck.source.zone())
        except InputError as error:
            found.log_errors = [error]
    if not repository and "repository" in settings:
        repository = healthcheck.root / settings.text("repository")
    if repository:
        try:
            found.changes += kept.commits(repository, span, settings.texts("paths"))
        except SourceError as error:
            found.notes.append(str(error))
    found.changes = kept.with_owners(found.changes, components)
    if not target.is_fleet:
        calls, call_notes = fetch_calls(healthcheck, *span)
        changes, change_notes = fetch_changes(healthcheck, *span)
        found.calls += calls
        found.changes += kept.with_owners(changes, components)
        found.notes += call_notes + change_notes
    found.changes.sort(key=lambda change: change.at)
    return found


def components_of(checked: Checked) -> set[str]:
    return {signal.series.component or checked.target.name for signal in checked.signals}
