"""`memory/skill-health/last-report.json`: aeon's keys, and under `twogate` when each healthcheck
was last recorded and what each of its channels was last told. Keys that are not ours are kept."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from twogate.base.errors import InputError, refuse_newer
from twogate.base.reading import parse_json, shown, typed
from twogate.base.times import DAY, iso, time_or_none
from twogate.base.writing import Writer
from twogate.followup.channels.alertmanager import Firing
from twogate.followup.news import NotifyState
from twogate.home.stored_json import FORMAT, stored_text
from twogate.model.report import Report

_FORGET_S = 60 * DAY  # a channel unused for this long has been removed from the settings
_LISTS = {
    "critical": ("CRITICAL", "SILENT"),
    "degraded": ("DEGRADED",),
    "flapping": ("FLAPPING",),
    "warning": ("WARNING",),
    "no_data": ("NO DATA",),
}


class DamagedError(InputError):
    """The file is not what twogate wrote."""


@dataclass(frozen=True)
class ChannelState:
    memory: NotifyState = field(default_factory=NotifyState)
    used_at: str = ""
    firing: tuple[dict[str, str], ...] = ()  # the labels of each alert in an Alertmanager
    annotations: tuple[dict[str, str], ...] = ()

    @property
    def alerts(self) -> list[Firing]:
        pairs = zip_longest(self.firing, self.annotations, fillvalue=dict[str, str]())
        return [Firing(labels, notes) for labels, notes in pairs if labels]


@dataclass(frozen=True)
class Remembered:
    """What is kept of one healthcheck."""

    channels: dict[str, ChannelState] = field(default_factory=dict)
    recorded_at: float = 0

    @property
    def notified_at(self) -> float:
        """The time up to which some channel has heard all the news; 0 if none has."""
        times = (c.memory.checked_at or time_or_none(c.used_at) for c in self.channels.values())
        return max(filter(None, times), default=0)


@dataclass(frozen=True)
class _Ours:
    format: int = FORMAT
    healthchecks: dict[str, Remembered] = field(default_factory=dict)


@dataclass(frozen=True)
class _Document:
    twogate: _Ours = field(default_factory=_Ours)


def last_report_path(memory: Path) -> Path:
    return memory / "skill-health" / "last-report.json"


def remembered_in(text: str, path: Path) -> dict[str, Remembered]:
    """Returns what is kept, by healthcheck. Raises DamagedError, or InputError if it is newer."""
    return _parse(text, path)[1]


def put_aside(path: Path, writer: Writer) -> str:
    """Moves the text of a damaged file to one beside it, and returns a sentence that says so."""
    aside = path.with_name(f"{path.name}.damaged")
    writer.append(aside, stored_text(path))
    writer.write(path, "{}\n")
    return f"{shown(path)} is damaged; its text is now in {aside.name}."


def with_changes(
    text: str,
    path: Path,
    at: float,
    states: Mapping[tuple[str, str], ChannelState] = {},
    recorded: tuple[str, ...] = (),
    summary: Mapping[str, Any] = {},
) -> str:
    """Returns the text with these channels' states, and with `recorded` as recorded at `at`.

    `summary` has aeon's own keys, such as `hash` and `last_run_at`.
    """
    document, kept = _parse(text, path)
    for name in recorded:
        kept[name] = replace(kept.get(name, Remembered()), recorded_at=at)
    for (name, key), state in states.items():
        channels = kept.setdefault(name, Remembered()).channels
        channels[key] = replace(state, used_at=iso(at))
        for other, each in list(channels.items()):
            if at - (time_or_none(each.used_at) or at) > _FORGET_S:
                del channels[other]
    ours = {**document.pop("twogate", {}), **asdict(_Ours(FORMAT, kept))}
    aeons = {"last_notified_at": None, "hash": None} if summary else {}
    return json.dumps({**aeons, **document, **summary, "twogate": ours}, indent=2) + "\n"


def _parse(text: str, path: Path) -> tuple[dict[str, Any], dict[str, Remembered]]:
    where, remedy = shown(path), "Restore the file from git, or remove it."
    try:
        document = parse_json(text, where) if text.strip() else {}
        written = typed(document, dict[str, Any], where, remedy).get("twogate", {})
        version = typed(written, dict[str, Any], where, remedy).get("format")
        is_newer = isinstance(version, int) and version > FORMAT
        kept = {} if is_newer else typed(document, _Document, where, remedy).twogate.healthchecks
    except InputError:
        raise DamagedError("is damaged", remedy, where) from None
    refuse_newer(version, FORMAT, where)
    return document, kept


def findings_hash(report: Report) -> str:
    """Of the set of findings. It leaves out their numbers, which move with every run."""
    found = sorted((finding.subject, finding.kind) for finding in report.findings)
    return hashlib.sha256(json.dumps(found).encode()).hexdigest()


def classification(report: Report) -> dict[str, Any]:
    statuses = {name: health.status for name, health in (report.skills or {}).items()}
    if report.skills is None:
        statuses = {reading.subject: "HEALTHY" for reading in report.readings}
        statuses |= {unknown.subject: "NO DATA" for unknown in report.unknown}
    for finding in report.findings:
        if statuses.get(finding.subject, "HEALTHY") in ("HEALTHY", "WARNING", "NO DATA"):
            statuses[finding.subject] = "CRITICAL" if finding.severity == "critical" else "DEGRADED"
    lists = {
        key: [s for s, status in statuses.items() if status in of] for key, of in _LISTS.items()
    }
    return {**lists, "healthy_count": sum(status == "HEALTHY" for status in statuses.values())}
