"""Source `github-actions`: a repository's workflow runs as skill runs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from twogate.base.errors import InputError, SourceError, did_you_mean
from twogate.base.github import SETTINGS, GitHub
from twogate.base.secrets import mask
from twogate.base.settings import Settings
from twogate.base.text import one_line
from twogate.base.times import DAY, MINUTE, age
from twogate.model.runs import Counters, Fleet, Run, Schedule
from twogate.model.series import Healthcheck, Missing
from twogate.sources.github_actions.attempts import (
    Attempt,
    items,
    jobs_of,
    latest_attempts,
    time_in,
    with_earlier,
)
from twogate.sources.github_actions.workflows import (
    USUAL_LIMIT_S,
    Workflow,
    list_workflows,
    skill_of,
    with_file,
)

_HISTORY_S = 35 * DAY  # long enough to hold the last run of a monthly workflow
# A workflow that also runs on pushes and pull requests fails there for its own good reasons.
_SCHEDULED_EVENTS = ("schedule", "workflow_dispatch")
_STOPPING_S = 6 * MINUTE  # GitHub gives a cancelled job five minutes to stop


def connect(healthcheck: Healthcheck) -> "GitHubActions":
    source = healthcheck.source
    source.allow({"type", "timezone", "workflows", "events", "history", *SETTINGS})
    return GitHubActions(
        GitHub.from_settings(source),
        source,
        source.texts("workflows"),
        source.texts("events"),
        source.duration("history", _HISTORY_S),
    )


def runs_for(settings: Settings, after: float, until: float) -> list[Run]:
    """The runs titled `skill: NAME` that ended in the period, oldest first.

    `settings` has `repo`, and may have `api_url`, `token_env` and `workflows` (file names).
    """
    settings.allow({"workflows", *SETTINGS})
    github = GitHub.from_settings(settings)
    listed = _listing(github, settings.texts("workflows"), after, until)
    attempts = with_earlier(github, (attempt for attempt in listed if attempt.titled_skill))
    runs = (attempt.as_run(attempt.titled_skill) for attempt in attempts)
    return sorted((run for run in runs if run and after < run.ts <= until), key=lambda r: r.ts)


@dataclass
class _Catalogue:
    """The workflows by file name, and what could not be learned of them."""

    workflows: dict[str, Workflow] = field(default_factory=dict)
    missing: list[Missing] = field(default_factory=list)
    complete: bool = True


@dataclass(frozen=True)
class GitHubActions:
    github: GitHub
    source: Settings
    named: tuple[str, ...]
    events: tuple[str, ...]
    history_s: float

    def read(self, until: float) -> Fleet:
        after = max(0.0, until - self.history_s)
        catalogue = self._catalogue()
        files = tuple(catalogue.workflows) if self.named else ()
        listed = _listing(self.github, files, after, until)
        watched = [attempt for attempt in listed if self._skill(attempt, catalogue)]
        runs, counters, skills = [], {}, {}
        for attempt in sorted(with_earlier(self.github, watched), key=lambda a: a.started):
            if attempt.started > until:
                continue
            skill = self._skill(attempt, catalogue)
            skills[skill] = attempt.file
            if attempt.ended is None or attempt.ended > until:
                counters[skill] = Counters(last_dispatch=attempt.started)
            elif (run := attempt.as_run(skill)) and run.ts > after:
                runs.append(self._timed_out(run, catalogue.workflows.get(attempt.file)))
        schedules = list(self._schedules(catalogue, skills, after, until))
        return Fleet(
            self._with_failed_steps(sorted(runs, key=lambda run: run.ts)),
            tuple(sorted(schedules, key=lambda schedule: schedule.ts or 0)),
            counters,
            missing=tuple(catalogue.missing),
            notes=tuple(_notes(catalogue)),
        )

    def _catalogue(self) -> _Catalogue:
        """The workflows, or as many as can be read: runs are worth judging without schedules."""
        catalogue = _Catalogue()
        try:
            for workflow in self._chosen(list_workflows(self.github)):
                catalogue.workflows[workflow.file] = workflow
            for file, workflow in catalogue.workflows.items():
                try:
                    if workflow.enabled:
                        catalogue.workflows[file] = with_file(self.github, workflow)
                except InputError as error:
                    catalogue.missing.append(Missing(skill_of(file), str(error)))
        except SourceError as error:
            if self.named and not catalogue.workflows:
                raise
            catalogue.complete = False
            catalogue.missing.append(Missing("schedules", str(error), unreachable=True))
        return catalogue

    def _chosen(self, workflows: list[Workflow]) -> list[Workflow]:
        known = {name: w for w in workflows for name in (skill_of(w.file), w.file)}
        for name in self.named:
            if name not in known:
                remedy = did_you_mean(name, (workflow.file for workflow in workflows))
                problem = f"{self.github.repo} has no workflow '{name}'"
                raise self.source.error("workflows", problem, remedy)
        return [known[name] for name in self.named] or workflows

    def _skill(self, attempt: Attempt, catalogue: _Catalogue) -> str:
        """The skill that an attempt counts for, or "" if it is not watched."""
        if attempt.titled_skill:
            return attempt.titled_skill
        workflow = catalogue.workflows.get(attempt.file)
        if self._is_ours(attempt.file):
            counts = False
        elif self.events:
            counts = attempt.event in self.events
        elif workflow and workflow.crons:
            counts = attempt.event in _SCHEDULED_EVENTS
        elif self.named:
            counts = not attempt.event.startswith("pull_request")
        else:
            counts = attempt.event == "schedule"
        return skill_of(attempt.file) if counts else ""

    def _is_ours(self, file: str) -> bool:
        """Whether we run in this workflow, which fails on a finding and would be one for ever."""
        running = os.environ.get("GITHUB_WORKFLOW_REF", "").partition("@")[0].lower()
        return running == f"{self.github.repo}/.github/workflows/{file}".lower()

    def _schedules(
        self, catalogue: _Catalogue, skills: dict[str, str], after: float, until: float
    ) -> Iterator[Schedule]:
        """Yield each skill's schedule. `skills` has the workflow file of each that ran."""
        titled = {file for skill, file in skills.items() if skill != skill_of(file)}
        rows: dict[str, Schedule] = {}
        for skill, file in skills.items():
            workflow = catalogue.workflows.get(file)
            enabled = workflow.enabled if workflow else not catalogue.complete
            rows[skill] = Schedule(skill, None, enabled=enabled)
        for file, workflow in catalogue.workflows.items():
            watched = workflow.crons and file not in titled and not self._is_ours(file)
            if watched and (workflow.created or 0) <= until:
                # `updated` moves when a workflow is switched on, but also when it is stopped.
                changed = 0 if workflow.stopped_by_github else workflow.updated or 0
                since = max(after, workflow.created or 0, changed if changed <= until else 0)
                (cron, zone), skill = workflow.crons[0], skill_of(file)
                rows[skill] = Schedule(skill, since, cron, timezone=zone)
        yield from rows.values()

    def _timed_out(self, run: Run, workflow: Workflow | None) -> Run:
        """The run, as failed if a job hit its limit. GitHub calls that "cancelled" too."""
        limits_s = workflow.limits_s if workflow else (USUAL_LIMIT_S,)
        if run.status != "cancelled" or (run.duration_s or 0) < limits_s[0]:
            return run
        for job in jobs_of(self.github, run):
            start, end = time_in(job, "started_at"), time_in(job, "completed_at")
            if job.get("conclusion") == "cancelled" and job.get("steps") and start and end:
                for limit_s in limits_s:
                    if limit_s <= end - start <= limit_s + _STOPPING_S:
                        error = f"{run.skill} timed out at its limit of {age(limit_s)}"
                        return replace(run, status="failed", error=error)
        return run

    def _with_failed_steps(self, runs: list[Run]) -> tuple[Run, ...]:
        """Name the step where a skill's latest outcome failed; each costs a request."""
        latest = {run.skill: at for at, run in enumerate(runs) if run.status != "cancelled"}
        for at in latest.values():
            if runs[at].status == "failed" and not runs[at].error:
                failed = (
                    f"{runs[at].skill} failed at {job.get('name')} / {step.get('name')}"
                    for job in jobs_of(self.github, runs[at])
                    for step in (items(job, "steps") if job.get("steps") else [])
                    if step.get("conclusion") == "failure"
                )
                runs[at] = replace(runs[at], error=one_line(mask(next(failed, "")), 300))
        return tuple(runs)


def _listing(github: GitHub, files: tuple[str, ...], after: float, until: float) -> list[Attempt]:
    paths = [f"actions/workflows/{quote(file, safe='')}/runs" for file in files]
    return [
        attempt
        for path in paths or ["actions/runs"]
        for attempt in latest_attempts(github, path, after, until)
    ]


def _notes(catalogue: _Catalogue) -> Iterator[str]:
    for file, workflow in catalogue.workflows.items():
        if workflow.stopped_by_github:
            yield (
                f"GitHub stopped {file} because the repository was idle for 60 days. "
                f"Start it again with: gh workflow enable {file}"
            )
        if len(workflow.crons) > 1:
            cron = workflow.crons[0][0]
            yield f"{file} has several schedules; silence is judged by the most frequent, {cron}"
