"""Skills that are unhealthy for one reason, up to a whole fleet that is down, make one incident."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from twogate.base.times import just_before
from twogate.judge.fleet.broken import SOME_CREDENTIAL
from twogate.judge.fleet.history import History, between
from twogate.judge.fleet.skill import SkillVerdict, is_over_budget
from twogate.judge.fleet.status import run_troubles
from twogate.judge.fleet.summary import EVER, SkillSummary
from twogate.model import skill_text
from twogate.model.report import SEVERITIES, Anomaly, FindingKind, Incident, Suspect, worst_severity
from twogate.model.rules import Rules
from twogate.model.runs import Fleet, Run
from twogate.model.signatures import NO_USABLE_ERROR, WAIT_API, hosts_in, signature
from twogate.model.skill_limits import SkillLimits

_SHARES = (0, 0.25, 0.5, 0.75, 1)  # of a day: the moments at which we look for a nearby outage

# An outage takes most of a fleet, so in a large one a sample shows it. Asking every skill about
# every other's failures would cost the square of their number.
_MOST_POLLED = 100

_OF_RUNS = ("failing", "flapping", "silent")
_SAME_ERROR, _SAME_HOST, _SAME_NEED = "error", "host", "need"
_SAME_BREAKAGE, _SAME_MODEL = "breakage", "model"


def is_outage(down: int, working: int, limits: SkillLimits) -> bool:
    needed = limits.outage_skills if working else limits.outage_skills_alone
    return down >= max(needed, 1) and down >= limits.outage_ratio * working


def is_down(verdict: SkillVerdict) -> bool:
    is_failing = (
        verdict.shown_by.passed and verdict.summary.failures and not verdict.summary.is_idle
    )
    return verdict.status == "SILENT" or bool(is_failing and verdict.shown_by.kind in _OF_RUNS)


def is_working(summary: SkillSummary) -> bool:
    success = summary.last_success
    return success is not None and summary.at - success.ts <= summary.limits.working_s


class Outages:
    """Looks back at a fleet's outages. The skills given are those that count toward one."""

    def __init__(self, skills: Sequence[History], rules: Rules, at: float) -> None:
        self.skills = skills[:: len(skills) // _MOST_POLLED + 1]
        self.rules, self.limits, self.at = rules, rules.skills, at

    def explain(self, verdict: SkillVerdict) -> bool:
        """Whether the skill is unhealthy only through what it missed or failed during one."""
        summary, trouble = verdict.summary, verdict.shown_by
        if trouble.kind not in _OF_RUNS:
            return False
        if verdict.status == "SILENT" and (silent_from := summary.slots.silent_from):
            # The first skills to fall silent do so before there are enough for an outage.
            soon = (silent_from + share * self.limits.working_s for share in _SHARES)
            moments = trouble.start + self.limits.late_s, *soon
            return any(self._was_on(moment) for moment in moments if moment <= self.at)
        since = min(just_before(trouble.start), self.at - self.limits.recent_s)
        streaks = groupby(summary.runs_within(self.at - since), _failed)
        excused = {
            run.ts
            for failed, runs in streaks
            if failed and self._covers(s := list(runs))
            for run in s
        }
        if not excused:
            return False
        runs = between(summary.history.runs, since - self.limits.recent_s, self.at)
        spared = replace(
            summary.history,
            runs=[run for run in runs if run.ts not in excused],
            # With its failures gone the skill would seem to have missed those slots.
            schedules=[replace(summary.schedule, ts=self.at)],
            counters=None,
            totals=None,
        )
        return not any(run_troubles(SkillSummary(spared, self.rules, self.at)))

    def _covers(self, failures: Sequence[Run]) -> bool:
        """Whether these failures in a row ended in an outage, or began within a day of one and show
        no cause of their own: a fleet often comes up for a few hours before it is fixed."""
        if self._was_on(failures[-1].ts):
            return True
        if signature(failures[-1].error).meaningful:
            return False
        return any(self._was_on(failures[0].ts - s * self.limits.working_s) for s in _SHARES)

    def _was_on(self, moment: float) -> bool:
        states = [self._state(history, moment) for history in self.skills]
        return is_outage(states.count("down"), states.count("working"), self.limits)

    def _state(self, history: History, moment: float) -> str:
        if history.complete:
            key = "state", moment, self.limits
            return history.remembered(key, lambda: self._recorded_state(history, moment))
        return self._likely_state(history, moment)

    def _recorded_state(self, history: History, moment: float) -> str:
        then = SkillSummary(history, self.rules, moment)
        if not then.schedule.enabled or then.is_idle:
            return ""
        if then.is_critical or then.slots.silent_from is not None:
            return "down"
        return "working" if is_working(then) else ""

    def _likely_state(self, history: History, moment: float) -> str:
        """The skill's state then, from the one success and one failure that a snapshot keeps."""
        then, now = (SkillSummary(history, self.rules, time) for time in (moment, self.at))
        if not (then.schedule.enabled and now.schedule.enabled):
            return ""
        near_s, failure, success = self.limits.working_s, now.last_failure, now.last_success
        if then.slots.silent_from is not None:
            return "down"
        if failure and success and moment < success.ts < failure.ts:
            return "down" if _mostly_failed_before(now) else "working"
        recovered = failure and success and failure.ts < success.ts <= moment
        if failure and abs(failure.ts - moment) <= near_s and not recovered:
            return "down"
        return "working" if success and success.ts >= moment - near_s else ""


def _mostly_failed_before(summary: SkillSummary) -> bool:
    """Whether the counters hold more failures than successes from before the present failures."""
    counters = summary.counters
    if not counters or counters.total_runs is None or counters.total_successes is None:
        return False
    return counters.total_runs - summary.failures_in_a_row > 2 * counters.total_successes


def _failed(run: Run) -> bool:
    return run.status == "failed"


def incidents_of(
    verdicts: Sequence[SkillVerdict], fleet: Fleet, rules: Rules, at: float
) -> list[Incident]:
    """The incidents, each finding in exactly one. `verdicts` come worst first."""
    findings = {v.skill: v.finding for v in verdicts if v.finding}
    incidents = []
    if outage := _outage(verdicts, findings, rules, at):
        incidents.append(outage)
    left = {
        v.skill: v for v in verdicts if v.finding and not (outage and v.skill in outage.subjects)
    }
    while shared := _most_shared(list(left.values()), findings, fleet, rules.skills):
        incidents.append(shared)
        left = {skill: v for skill, v in left.items() if skill not in shared.subjects}
    for found in (findings[skill] for skill in left):
        title = skill_text.title(found)
        incidents.append(_incident([found], found.kind, title, found.cause, found.category))
    return sorted(incidents, key=lambda i: (-SEVERITIES.index(i.severity), -len(i.subjects)))


def _outage(
    verdicts: Sequence[SkillVerdict], findings: Mapping[str, Anomaly], rules: Rules, at: float
) -> Incident | None:
    if len(findings) < 2:
        return None
    counting = [verdict for verdict in verdicts if not verdict.muted]
    down = [verdict.skill for verdict in counting if is_down(verdict)]
    working = [v for v in counting if not is_down(v) and is_working(v.summary)]
    ongoing = is_outage(len(down), len(working), rules.skills)
    past = Outages([verdict.summary.history for verdict in counting], rules, at)
    members = [
        findings[v.skill]
        for v in counting
        if v.finding and ((ongoing and v.skill in down) or past.explain(v))
    ]
    if len(members) < 2:
        return None
    kinds = {"silent" if findings[skill].kind == "silent" else "failing" for skill in down}
    title, _ = (
        skill_text.group("outage", len(down), " or ".join(sorted(kinds)), len(working))
        if ongoing
        else skill_text.group("aftermath", len(members))
    )
    telling = [findings[skill] for skill in down] if ongoing else members
    incident = _incident(members, "outage", title, *_commonest_cause(telling))
    if not ongoing:
        return replace(incident, aftermath=True)
    return replace(
        incident, start=_onset([v.summary for v in counting if v.skill in down]) or incident.start
    )


def _onset(down: Sequence[SkillSummary]) -> float | None:
    """When the first of these skills failed or missed a slot after any of them last succeeded.
    A skill that was broken long before does not date the outage."""
    success = max(each.last_success.ts if each.last_success else EVER for each in down)
    signs = (
        moment
        for each in down
        for moments in (
            [each.failing_since] if each.failures else [],
            [run.ts for run in between(each.failures, success, each.at)[:1]],
            each.slots.missed,
        )
        for moment in moments
    )
    return min((moment for moment in signs if moment > success), default=None)


def _commonest_cause(findings: Sequence[Anomaly]) -> tuple[str, str]:
    """The cause that at least half of them show, with its category."""
    causes = Counter((f.cause, f.category) for f in findings if f.cause != NO_USABLE_ERROR.text)
    if not causes:
        return NO_USABLE_ERROR.text, "unknown"
    cause, count = causes.most_common(1)[0]
    return cause if 2 * count >= causes.total() else ("no error in common", "unknown")


def _most_shared(
    verdicts: Sequence[SkillVerdict],
    findings: Mapping[str, Anomaly],
    fleet: Fleet,
    limits: SkillLimits,
) -> Incident | None:
    """The largest group with one cause. What the errors say comes before what skills declare."""
    groups: dict[tuple[str, str], list[Anomaly]] = defaultdict(list)
    blamed = {
        v.summary.error.host for v in verdicts if findings[v.skill].cause == v.summary.error.text
    }
    for verdict in verdicts:
        for link in sorted(_links(verdict, findings[verdict.skill], fleet, blamed)):
            groups[link].append(findings[verdict.skill])
    shared = [key for key, group in groups.items() if len(group) >= max(limits.shared_skills, 2)]
    if not shared:
        return None
    named = {name for how, name in groups if how == _SAME_HOST}
    how, name = max(shared, key=lambda k: (k[0] != _SAME_NEED or k[1] in named, len(groups[k])))
    # A skill that the others need is the likeliest cause; a chain only fails through its members.
    place = 1 if name.startswith("chain:") else -1
    group = sorted(groups[how, name], key=lambda found: place * (found.subject == name))
    cause, category = _commonest_cause(group)
    title, named_cause = skill_text.group(how, len(group), name)
    return _incident(group, group[0].kind, title, named_cause or cause, category)


def _links(
    verdict: SkillVerdict, found: Anomaly, fleet: Fleet, blamed: set[str]
) -> set[tuple[str, str]]:
    """What its trouble may have in common with another skill's. `blamed` has the hosts that the
    errors of unhealthy skills name."""
    skill, error = verdict.skill, verdict.summary.error
    links = set()
    if verdict.turn and verdict.turn.seen["aspect"] == "model":
        links.add((_SAME_MODEL, skill_text.change(verdict.turn)))
    if found.kind == "broken" and found.cause not in ("", SOME_CREDENTIAL):
        links.add((_SAME_BREAKAGE, found.cause))
    if found.kind == "cost" or is_over_budget(found):
        return links
    has_error = found.cause == error.text and error.meaningful
    if has_error:
        links.add((_SAME_ERROR, error.text))
    if has_error and error.host:
        links |= {(_SAME_HOST, error.host), (_SAME_NEED, error.host)}
    # An error of its own rules out a host, unless it is a timeout or a 5xx that names no other.
    could_be_a_host = not has_error or (error.action == WAIT_API and not error.host)
    for need in (skill, *fleet.dependencies.get(skill, ())):
        # A host that a skill merely names in its text is a cause only if some error blames it.
        if need in fleet.mentions.get(skill, ()):
            is_possible = could_be_a_host and need in blamed
        else:
            is_possible = could_be_a_host or not hosts_in(need)
        if is_possible or (has_error and need in error.text):
            links.add((_SAME_NEED, need))
    return links


def _incident(
    findings: Sequence[Anomaly], kind: FindingKind, title: str, cause: str, category: str
) -> Incident:
    """The incident of these findings, with their skills as its suspects in the order given."""
    lead, alone, skills = findings[0], len(findings) == 1, tuple(each.subject for each in findings)
    return Incident(
        skills,
        kind,
        worst_severity(found.severity for found in findings),
        min(found.start for found in findings),
        title,
        systemic=not alone,
        cause=cause,
        category=category,
        components=skills,
        suspects=tuple(map(_suspect, findings)),
        confidence="likely" if alone and lead.change else "unproven",
        impact=f"{lead.subject}: {lead.evidence}" if alone else title,
        healthchecks=(lead.healthcheck,),
        findings=tuple(findings),
    )


def _suspect(finding: Anomaly) -> Suspect:
    evidence = "; ".join(filter(None, (finding.evidence, finding.cause)))
    return Suspect(
        finding.subject, evidence, finding.change, (finding.subject,), finding.healthcheck
    )
