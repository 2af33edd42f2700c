"""Skills that are unhealthy for one reason make one incident."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from twogate.analysis.fleet.limits import SkillLimits
from twogate.analysis.fleet.outage import Outages, is_down, is_outage, is_working
from twogate.analysis.fleet.signatures import NO_USABLE_ERROR
from twogate.analysis.fleet.skill import SkillVerdict
from twogate.analysis.verdict import SEVERITIES, Finding, Incident, worst_severity
from twogate.text import counted

_TROUBLE = {
    "failing": "is failing",
    "silent": "has stopped running",
    "flapping": "fails on and off",
    "quality": "is giving poor output",
    "threshold": "is past a hard threshold",
}
_SAME_ERROR, _SAME_HOST, _SAME_NEED = "error", "host", "need"


def incidents_of(
    verdicts: Sequence[SkillVerdict],
    dependencies: Mapping[str, tuple[str, ...]],
    at: float,
    limits: SkillLimits,
) -> list[Incident]:
    """Each finding goes into exactly one. `verdicts` come worst first."""
    findings = {v.skill: v.finding for v in verdicts if v.finding}
    incidents = []
    if outage := _outage(verdicts, findings, at, limits):
        incidents.append(outage)
    left = {
        v.skill: v for v in verdicts if v.finding and not (outage and v.skill in outage.subjects)
    }
    while shared := _most_shared(list(left.values()), findings, dependencies, limits):
        incidents.append(shared)
        left = {skill: v for skill, v in left.items() if skill not in shared.subjects}
    for found in (findings[skill] for skill in left):
        title = f"{found.subject} {_TROUBLE[found.kind]}"
        incidents.append(_incident([found], found.kind, title, found.cause, found.category))
    return sorted(incidents, key=lambda i: (-SEVERITIES.index(i.severity), -len(i.subjects)))


def _outage(
    verdicts: Sequence[SkillVerdict],
    findings: Mapping[str, Finding],
    at: float,
    limits: SkillLimits,
) -> Incident | None:
    if len(findings) < 2:
        return None
    counting = [verdict for verdict in verdicts if not verdict.muted]
    down = [verdict.skill for verdict in counting if is_down(verdict)]
    working = [v for v in counting if not is_down(v) and is_working(v.standing)]
    ongoing = is_outage(len(down), len(working), limits)
    past = Outages([verdict.standing.history for verdict in counting], at, limits)
    members = [
        findings[v.skill]
        for v in counting
        if v.finding and ((ongoing and v.skill in down) or past.explain(v))
    ]
    if len(members) < 2:
        return None
    if ongoing:
        kinds = {"silent" if findings[skill].kind == "silent" else "failing" for skill in down}
        state = " or ".join(sorted(kinds))
        title = f"Outage: {counted(len(down), 'skill')} {state}, {len(working)} working"
    else:
        title = f"After an outage: {len(members)} skills have yet to recover from it"
    incident = _incident(members, "outage", title, *_commonest_cause(members))
    return replace(incident, aftermath=not ongoing)


def _commonest_cause(findings: Sequence[Finding]) -> tuple[str, str]:
    """The cause that at least half of them show, with its category."""
    causes = Counter((f.cause, f.category) for f in findings if f.cause != NO_USABLE_ERROR.text)
    if not causes:
        return NO_USABLE_ERROR.text, "unknown"
    cause, count = causes.most_common(1)[0]
    return cause if 2 * count >= causes.total() else ("no error in common", "unknown")


def _most_shared(
    verdicts: Sequence[SkillVerdict],
    findings: Mapping[str, Finding],
    dependencies: Mapping[str, tuple[str, ...]],
    limits: SkillLimits,
) -> Incident | None:
    """The largest group with one cause. What the errors say comes before what skills declare."""
    groups: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for verdict in verdicts:
        found, error = findings[verdict.skill], verdict.standing.error
        needs = {verdict.skill, *dependencies.get(verdict.skill, ())}
        if found.cause == error.text and error.meaningful:
            groups[_SAME_ERROR, error.text].append(found)
            if error.host:
                groups[_SAME_HOST, error.host].append(found)
                needs.add(error.host)
        for need in sorted(needs):
            groups[_SAME_NEED, need].append(found)
    shared = [key for key, group in groups.items() if len(group) >= max(limits.shared_skills, 2)]
    if not shared:
        return None
    named = {name for how, name in groups if how == _SAME_HOST}
    how, name = max(shared, key=lambda k: (k[0] != _SAME_NEED or k[1] in named, len(groups[k])))
    # A skill that the others need is the likeliest cause; a chain only fails through its members.
    place = 1 if name.startswith("chain:") else -1
    group = sorted(groups[how, name], key=lambda found: place * (found.subject == name))
    cause, category = _commonest_cause(group)
    if how == _SAME_ERROR:
        title = f"{len(group)} skills fail with the same error"
    elif how == _SAME_HOST:
        title, cause = f"{len(group)} skills fail on {name}", f"errors from {name}"
    else:
        title, cause = f"{len(group)} unhealthy skills are tied to {name}", f"dependency {name}"
    return _incident(group, group[0].kind, title, cause, category)


def _incident(
    findings: Sequence[Finding], kind: str, title: str, cause: str, category: str
) -> Incident:
    ends = [found.end for found in findings if found.end is not None]
    return Incident(
        tuple(found.subject for found in findings),
        kind,
        worst_severity(found.severity for found in findings),
        min(found.start for found in findings),
        title,
        max(ends) if len(ends) == len(findings) else None,
        systemic=len(findings) > 1,
        cause=cause,
        category=category,
    )
