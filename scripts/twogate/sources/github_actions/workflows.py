"""A repository's workflows: whether each is enabled, when it is due, and how long it may take."""

import base64
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from twogate.base.errors import InputError
from twogate.base.github import GitHub
from twogate.base.times import HOUR, MINUTE
from twogate.base.yaml_text import parse_yaml
from twogate.model.schedule import parse_cron
from twogate.sources.github_actions.attempts import items, time_in
from twogate.sources.json_values import as_table

_FOLDER = ".github/workflows/"
USUAL_LIMIT_S = 6 * HOUR  # for a job with no `timeout-minutes`


@dataclass(frozen=True)
class Workflow:
    file: str
    state: str
    created: float | None
    updated: float | None
    crons: tuple[tuple[str, str], ...] = ()  # with their time zones, the most frequent first
    limits_s: tuple[float, ...] = (USUAL_LIMIT_S,)  # of its jobs

    @property
    def stopped_by_github(self) -> bool:
        return self.state == "disabled_inactivity"

    @property
    def enabled(self) -> bool:
        """Whether it is due. One that GitHub stopped still is, as nobody chose its silence."""
        return self.state == "active" or self.stopped_by_github


def skill_of(file: str) -> str:
    return PurePosixPath(file).stem


def list_workflows(github: GitHub) -> list[Workflow]:
    """The workflows that have a file; GitHub also lists its own, such as Dependabot's."""
    return [
        Workflow(
            str(row["path"]).removeprefix(_FOLDER),
            str(row.get("state")),
            time_in(row, "created_at"),
            time_in(row, "updated_at"),
        )
        for page in github.pages("actions/workflows")
        for row in items(page, "workflows")
        if str(row.get("path")).startswith(_FOLDER)
    ]


def with_file(github: GitHub, workflow: Workflow) -> Workflow:
    """Add what the file on the default branch says. Raises InputError if it is not valid."""
    path = _FOLDER + workflow.file
    reply = github.request("GET", f"contents/{quote(path)}", accept=(404,))
    if reply.status == 404:  # it lives on another branch, or was removed, so it is never due
        return replace(workflow, state="deleted")
    try:
        text = base64.b64decode(as_table(reply.json()).get("content", "")).decode("utf-8-sig")
        document: dict[Any, Any] = as_table(parse_yaml(text, path))
        crons = _crons(as_table(document.get("on", document.get(True))).get("schedule"))
    except (ValueError, TypeError) as error:
        raise InputError(str(error), "Fix the workflow.", path) from None
    minutes = [
        as_table(job).get("timeout-minutes") for job in as_table(document.get("jobs")).values()
    ]
    limits_s = {m * MINUTE if isinstance(m, int | float) else USUAL_LIMIT_S for m in minutes}
    return replace(workflow, crons=crons, limits_s=tuple(sorted(limits_s)) or workflow.limits_s)


def _crons(entries: Any) -> tuple[tuple[str, str], ...]:
    """Each schedule and zone, joining those that differ only in the hour. Raises ValueError."""
    hours: dict[tuple[str, ...], list[str]] = {}
    for entry in map(as_table, entries if isinstance(entries, list) else []):
        written, zone = str(entry.get("cron")), str(entry.get("timezone", "UTC"))
        if len(written.split()) != 5:
            raise ValueError(f"the schedule '{written[:60]}' does not have five fields")
        minute, hour, *days = written.split()
        hours.setdefault((zone, minute, *days), []).append(hour)
    gaps = {}
    for (zone, minute, *days), listed in hours.items():
        expression = " ".join([minute, ",".join(dict.fromkeys(listed)), *days])
        if cron := parse_cron(expression, timezone=zone):
            gaps[expression, zone] = cron.gap_s
    return tuple(sorted(gaps, key=gaps.__getitem__))
