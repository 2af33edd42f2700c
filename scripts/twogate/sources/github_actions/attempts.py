"""Listing workflow runs past GitHub's cap, with every attempt at each."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from twogate.base.errors import SourceError
from twogate.base.github import GitHub
from twogate.base.text import one_line
from twogate.base.times import DAY, iso, time_or_none
from twogate.model.runs import Run, RunStatus

_RESULT_CAP = 1000  # a filtered listing stops here, and does not say so
_LONGEST_RUN_S = DAY  # how long before a period a run that ends in it is looked for
_TITLE = re.compile(r"(skill|chain): (\w[\w.:-]{0,119})(?: \(.*)?", re.DOTALL)
# For other events the title is that of a commit, issue or pull request, which anyone may choose.
_TITLED_EVENTS = ("workflow_dispatch", "repository_dispatch", "workflow_call", "schedule", "")
# `skipped`, `stale` and `action_required` did no work, so they are not runs. An error names
# its skill, as two workflows that time out do not thereby share a cause.
_OUTCOMES: dict[str, tuple[RunStatus, str]] = {
    "success": ("success", ""),
    "neutral": ("success", ""),
    "failure": ("failed", ""),
    "timed_out": ("failed", "{} timed out"),
    "startup_failure": ("failed", "{} could not start"),
    "cancelled": ("cancelled", ""),
}


@dataclass(frozen=True)
class Attempt:
    run_id: int
    number: int
    file: str  # the workflow's, as in "nightly.yml"
    event: str
    title: str
    started: float  # this attempt's start; a re-run keeps the first one's `created_at`
    ended: float | None
    conclusion: str
    url: str = ""

    @property
    def titled_skill(self) -> str:
        """The name in a title such as aeon's `skill: digest (weekly)`, or ""."""
        found = _TITLE.fullmatch(self.title) if self.event in _TITLED_EVENTS else None
        return "" if not found else found[2] if found[1] == "skill" else f"chain:{found[2]}"

    def as_run(self, skill: str) -> Run | None:
        if self.ended is None or self.conclusion not in _OUTCOMES:
            return None
        status, error = _OUTCOMES[self.conclusion]
        return Run(
            skill,
            self.ended,
            status,
            error.format(skill),
            duration_s=max(0.0, self.ended - self.started),
            run_id=str(self.run_id),
            attempt=self.number,
            url=self.url,
        )


def latest_attempts(github: GitHub, path: str, after: float, until: float) -> list[Attempt]:
    """The latest attempt at each run that may have ended in the period."""
    rows = _listed(github, path, int(max(0, after - _LONGEST_RUN_S)), int(until))
    # A run that starts while we page pushes another onto the next page as well.
    return list({attempt.run_id: attempt for attempt in map(_attempt, rows)}.values())


def with_earlier(github: GitHub, latest: Iterable[Attempt]) -> Iterator[Attempt]:
    """Yield every attempt at these runs, as a listing hides the failure that a re-run followed."""
    for attempt in latest:
        for number in range(1, attempt.number):
            path = f"actions/runs/{attempt.run_id}/attempts/{number}"
            if (reply := github.request("GET", path, accept=(404,))).status != 404:
                yield _attempt(reply.json())
        yield attempt


def jobs_of(github: GitHub, run: Run) -> list[dict[str, Any]]:
    path = f"actions/runs/{run.run_id}/attempts/{run.attempt}/jobs"
    reply = github.request("GET", path, params={"per_page": 100}, accept=(404,))
    return [] if reply.status == 404 else items(reply.json(), "jobs")


def items(page: Any, key: str) -> list[dict[str, Any]]:
    listed = page.get(key) if isinstance(page, dict) else None
    if not isinstance(listed, list) or not all(isinstance(item, dict) for item in listed):
        raise SourceError(f"GitHub's reply has no list of {key}", "Check api_url.")
    return listed


def time_in(row: dict[str, Any], key: str) -> float | None:
    return time_or_none(str(row.get(key)))


def _listed(github: GitHub, path: str, first: int, last: int) -> Iterator[dict[str, Any]]:
    """The runs created from `first` to `last`, halving the range until it is under the cap."""
    created = {"created": f"{iso(first)}..{iso(last)}", "exclude_pull_requests": "true"}
    for page in github.pages(path, created):
        rows, total = items(page, "workflow_runs"), page.get("total_count")
        if isinstance(total, int) and total >= _RESULT_CAP:
            if first >= last:
                problem = f"{github.repo} has over {_RESULT_CAP} runs created at {iso(first)}"
                raise SourceError(problem, "Name the ones to watch: workflows = [...].")
            middle = (first + last) // 2
            yield from _listed(github, path, first, middle)
            yield from _listed(github, path, middle + 1, last)
            return
        yield from rows


def _attempt(row: Any) -> Attempt:
    row = row if isinstance(row, dict) else {}
    run_id, number = row.get("id"), row.get("run_attempt") or 1
    started = time_in(row, "run_started_at") or time_in(row, "created_at")
    if not isinstance(run_id, int) or not isinstance(number, int) or started is None:
        raise SourceError("GitHub's reply has a run with no id or start", "Check api_url.")
    conclusion = str(row.get("conclusion") or "")
    return Attempt(
        run_id,
        number,
        str(row.get("path") or row.get("name") or "").partition("@")[0].rpartition("/")[2],
        str(row.get("event") or ""),
        str(row.get("display_title") or row.get("name") or ""),
        started,
        (time_in(row, "updated_at") or started) if conclusion else None,
        conclusion,
        one_line(str(row.get("html_url") or ""), 400),
    )
