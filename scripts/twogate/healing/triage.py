"""Which issue comes first, what it calls for, and whether a patch is due."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from twogate.base.text import counted
from twogate.base.times import DAY, age, iso
from twogate.home.feedback.repairs import Repair
from twogate.home.feedback.scores import GOOD_SCORE
from twogate.judge.fleet.history import History
from twogate.judge.fleet.quality import given_scores
from twogate.model.issue import Issue
from twogate.model.report import SEVERITIES
from twogate.model.runs import Run
from twogate.model.signatures import signature

_SMALL_EDIT = "Make a small edit to the section that the errors and the scorer's reasons point at."
# What a patch is to do, for each category that gets one.
TASKS = {
    "api-change": "Rewrite the parsing step so that it reads the response last received.",
    "prompt-bug": _SMALL_EDIT,
    "output-format": _SMALL_EDIT,
    "quality-regression": _SMALL_EDIT,
    "rate-limit": "Back off between requests, honour Retry-After, or ask for less at a time.",
    "timeout": "Split the work into smaller steps, or bound the slow one and back off.",
}
FOR_OPERATOR = ("missing-secret", "config")
_PERMANENT = ("permanent-limitation", "sandbox-limitation")
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")
_CREDENTIAL = re.compile(r"_(?:KEY|TOKEN|SECRET|PASSWORD|PAT)$")


@dataclass(frozen=True)
class RepairLimits:
    failures: int = 3  # in a row, of one category, before a failing skill is patched
    cooldown_s: float = DAY
    daily_cap: int = 3
    attempts: int = 3  # at one issue
    max_lines: int = 60  # added and removed
    max_files: int = 5
    watch_s: float = 14 * DAY  # after a merge, for a relapse


@dataclass(frozen=True)
class Streak:
    """A skill's latest failures in a row of one category, since its last repair."""

    count: int = 0
    category: str = "unknown"
    error: str = ""


@dataclass(frozen=True)
class Diagnosis:
    category: str
    response: str  # patch, operator, wontfix, dossier or wait
    why: str = ""  # the reason to wait
    error: str = ""


def worst_first(issues: Iterable[Issue]) -> list[Issue]:
    """Shared causes, then by severity, then oldest first."""

    def rank(issue: Issue) -> tuple[bool, int, int]:
        severity = SEVERITIES.index(issue.severity) if issue.severity in SEVERITIES else -1
        return len(issue.affected_skills) < 2, -severity, issue.number

    return sorted(issues, key=rank)


def went_wrong(run: Run) -> bool:
    """Whether the run failed, or ended on an error, as an agent's does after a failed command."""
    return run.status == "failed" or (run.status == "partial" and bool(run.error))


def has_recovered(history: History, issue: Issue, at: float) -> bool:
    """Whether what the issue was filed for, a failed run or a poor score, has since gone well."""
    filed = issue.detected_at or at
    runs = [(run.ts, not went_wrong(run)) for run in history.outcomes]
    scores = [(score.ts, score.value >= GOOD_SCORE) for score in given_scores(history.scores, at)]
    evals = {result.name: result.passed for result in history.evals}
    signs = [events for events in (runs, scores) if events]
    if not all(evals.values()) or not all(events[-1][1] for events in signs):
        return False
    then = ([good for ts, good in events if ts <= filed][-1:] for events in signs)
    return [False] in then


def streak_of(history: History, since: float) -> Streak:
    runs = [run for run in history.outcomes if run.ts > since]
    failures = list(takewhile(went_wrong, reversed(runs)))
    errors = [run.error for run in failures]
    counters = None if history.complete else history.counters
    if errors and counters and (counters.last_success or 0) >= since:
        # Of the failures that only the counters saw, just the last error is known.
        unseen = min(counters.consecutive_failures or 0, 1000) - len(errors)
        errors += [counters.last_error] * unseen
    if not errors:
        return Streak()
    category = signature(errors[0]).category
    alike = takewhile(lambda error: signature(error).category == category, errors)
    return Streak(len(list(alike)), category, errors[0])


def diagnose(issue: Issue, streak: Streak, poor: bool, limits: RepairLimits) -> Diagnosis:
    """Decide what an issue calls for. `poor`: the skill runs, but its output is at fault."""
    category = issue.category
    # A person may have set the issue's category, so only newer evidence replaces it.
    outdated = category == "unknown" or len(issue.names("causes")) > len(issue.affected_skills)
    unpatchable = category in TASKS and streak.category in FOR_OPERATOR
    if streak.category != "unknown" and (outdated or unpatchable):
        category = streak.category
    elif category == "unknown" and poor and issue.text("kind") == "quality":
        category = "quality-regression"
    if category in FOR_OPERATOR:
        return Diagnosis(category, "operator", error=streak.error)
    if category not in (*TASKS, *_PERMANENT):
        return Diagnosis(category, "dossier", error=streak.error)
    response = "patch" if category in TASKS else "wontfix"
    # One error that happens to say "shut down" must not close an issue for good.
    overruled = streak.count and streak.category != category and not outdated
    decided_by_person = response == "wontfix" and overruled
    if streak.count >= limits.failures or decided_by_person or poor:
        return Diagnosis(category, response, error=streak.error)
    if not streak.count:
        return Diagnosis(category, "wait", "its latest run did not fail")
    so_far = f"{counted(streak.count, 'failure')} in a row of one category"
    return Diagnosis(category, "wait", f"{so_far}; it takes {limits.failures}")


def why_not_now(
    issue: str, skills: Collection[str], repairs: Sequence[Repair], limits: RepairLimits, at: float
) -> str:
    """The cool-down, the daily cap or the limit on attempts, if one forbids a patch."""
    attempts = [repair for repair in repairs if repair.is_attempt]
    if (tried := sum(repair.issue == issue for repair in attempts)) >= limits.attempts:
        return f"it has had {counted(tried, 'attempt')}, and now needs a person"
    for repair in reversed(attempts):
        last = repair.ended_at if repair.outcome == "closed" and repair.ended_at else repair.at
        if at - last < limits.cooldown_s and set(repair.skills).intersection(skills):
            until = iso(last + limits.cooldown_s)
            return f"cooling down until {until}, after an attempt {age(max(at - last, 0))} ago"
    offered = sum(repair.was_offered and at - repair.at < DAY for repair in attempts)
    if offered >= limits.daily_cap:
        return f"the cap of {counted(limits.daily_cap, 'pull request')} a day is reached"
    return ""


def what_to_set(diagnosis: Diagnosis, cause: str, instructions: str) -> str:
    """Tell the operator what to set. `instructions` is the text of the skills concerned."""
    found = signature(diagnosis.error)
    said = found.text if found.meaningful else cause
    named = ", ".join(dict.fromkeys(_VARIABLE.findall(f"{said} {cause}")))
    because = f" ({said})" if said else ""
    if diagnosis.category == "config":
        return f"Correct {named or 'the configuration'} where the skill runs{because}."
    if named:
        return f"Set or renew {named} where the skill runs{because}."
    used = [name for name in _VARIABLE.findall(instructions) if _CREDENTIAL.search(name)]
    hint = f" The skill uses {', '.join(dict.fromkeys(used))}." if used else ""
    return (
        f"Set or renew the credential{f' for {found.host}' if found.host else ''}{because}.{hint}"
    )


def relapse_of(repair: Repair, issues: Iterable[Issue], watch_s: float) -> Issue | None:
    """The first issue about one of its skills since the merge, unless its cause is another."""
    if (merged_at := repair.merged_at) is None:
        return None
    for issue in issues:
        in_time = merged_at < (issue.detected_at or 0) <= merged_at + watch_s
        skills = {*issue.affected_skills, *issue.names("recovered")}
        alike = issue.category in (repair.category, "unknown") and issue.text("kind") != "silent"
        if in_time and alike and issue.id != repair.issue and skills.intersection(repair.skills):
            return issue
    return None
