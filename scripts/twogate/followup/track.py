"""The one place that decides what is the same trouble, and when it is over.

A trouble lasts as long as users feel it. Age, missing data and a mute end nothing.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import Literal

from twogate.base.times import DAY, MINUTE, iso
from twogate.followup.trouble import MUCH_FURTHER, Key, Trouble, aspects_of, distance_of
from twogate.model.check_limits import CheckLimits
from twogate.model.report import FAILURE_KINDS, Anomaly, Incident, Reading, Report, SkillHealth
from twogate.model.rules import metric_of

SUCCESSES_TO_LEAVE = 2  # or one, and then a day with no failure
_CALM_STEPS = 4
_LIVE_STEP_S = MINUTE
_LIVE_SHARE = 1 / 8  # of `all_clear`: what finer samples wait for the first all-clear of a day


@dataclass(frozen=True)
class Event:
    """A change in one trouble. `dropped` is of a subject that is removed, or long muted."""

    kind: Literal["opened", "joined", "worsened", "lost", "recovered", "closed", "dropped"]
    key: Key
    trouble: Trouble  # as it is afterwards
    finding: Anomaly | None = None  # for one that began or worsened: its leading stretch
    successes: int = 0  # for a skill that is closed: those in a row that show it to work


@dataclass
class Tracked:
    troubles: dict[Key, Trouble]  # each subject's latest, to be given to the next call
    events: list[Event] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)  # with only these reports' findings


def track(known: Mapping[Key, Trouble], reports: Sequence[Report], limits: CheckLimits) -> Tracked:
    """Returns what has become of the `known` troubles in these reports, and which are new.

    Each report's window should reach back to the call before.
    """
    sights = {r.healthcheck: _SkillSight(r) if r.is_fleet else _MetricSight(r) for r in reports}
    tracked = Tracked(dict(known), incidents=list(_incidents(reports)))
    for incident in tracked.incidents:
        _take_in(incident, tracked, sights, limits)
    found = {key_of(finding) for incident in tracked.incidents for finding in incident.findings}
    verdicts = {}
    for key in sorted(tracked.troubles):
        if (sight := sights.get(key[0])) and sight.report.only_skill in ("", key[1]):
            trouble = tracked.troubles[key]
            if not trouble.cleared:
                trouble = tracked.troubles[key] = sight.update(key[1], trouble)
                verdicts[key] = sight.verdict(key[1], trouble, limits)
            elif sight.report.at - trouble.seen_at >= limits.reopen_s:
                verdicts[key] = "closed"
    # An incident gets one all-clear, so a trouble waits for the others, up to as long again.
    lasting = {tracked.troubles[key].incident for key, verdict in verdicts.items() if not verdict}
    for key, verdict in verdicts.items():
        trouble, sight = tracked.troubles[key], sights[key[0]]
        if verdict == "lost":
            tracked.events.append(Event("lost", key, trouble))
        elif verdict == "dropped":
            tracked.events.append(Event("dropped", key, tracked.troubles.pop(key)))
        elif verdict in ("recovered", "closed"):
            waits = trouble.side and trouble.incident in lasting - {""}
            is_overdue = sight.report.at - trouble.seen_at >= 2 * _wait_s(trouble, limits)
            if not trouble.cleared and (is_overdue or not waits):
                tracked.troubles[key] = replace(trouble, cleared=True)
                tracked.events.append(Event("recovered", key, tracked.troubles[key]))
            if verdict == "closed" and tracked.troubles[key].cleared:
                successes = sight.successes(key[1], trouble)
                tracked.events.append(Event("closed", key, trouble, successes=successes))
                if key not in found:  # else the stretch that is still in the window would be new
                    del tracked.troubles[key]
    return tracked


def is_trouble(finding: Anomaly) -> bool:
    """Whether it is followed up. A move that was not enough for a page is only shown beside one."""
    return finding.hurts or not finding.is_weighed


def key_of(finding: Anomaly) -> Key:
    return finding.healthcheck, finding.subject


def next_change(troubles: Iterable[Trouble], limits: CheckLimits) -> float:
    """Returns the earliest time at which one of the troubles could be recovered."""
    times, last_due = [inf], dict[str, float]()
    for trouble in (each for each in troubles if not each.cleared):
        wait_s = _wait_s(trouble, limits)
        times.append(trouble.seen_at + wait_s * (2 if trouble.side and trouble.incident else 1))
        last_due[trouble.incident] = max(
            trouble.seen_at + wait_s, last_due.get(trouble.incident, 0)
        )
    return min(*times, *last_due.values(), inf)


def _incidents(reports: Sequence[Report]) -> Iterator[Incident]:
    """Yields each incident once. One that spans healthchecks is in the report of each."""
    names, seen = {report.healthcheck for report in reports}, set()
    for incident in (incident for report in reports for incident in report.incidents):
        own = tuple(f for f in incident.findings if f.healthcheck in names and is_trouble(f))
        if own and key_of(own[0]) not in seen:
            seen.add(key_of(own[0]))
            yield replace(incident, findings=own) if len(own) < len(incident.findings) else incident


def _take_in(
    incident: Incident, tracked: Tracked, sights: Mapping[str, "_Sight"], limits: CheckLimits
) -> None:
    """Extends the troubles that an incident's findings continue, and opens the others."""
    felt = [finding.calm_since or inf for finding in incident.findings if finding.hurts]
    going_on: list[Trouble] = []
    begun: list[tuple[Key, Trouble, Anomaly]] = []
    missed: list[tuple[Key, Trouble, Anomaly]] = []  # they began and ended between two checks
    for finding in incident.findings:
        key, sight = key_of(finding), sights[finding.healthcheck]
        before = tracked.troubles.get(key)
        spells = _spells(finding, max(felt, default=inf))
        kept, later = _split(before, spells, incident, sight, limits)
        if kept and later and not kept.cleared:
            tracked.events.append(Event("recovered", key, replace(kept, felt=False, ongoing=False)))
        missed += [(key, *each) for each in later[:-1]]
        begun += [(key, *each) for each in later[-1:]]
        if kept and not later:
            tracked.troubles[key] = kept
            going_on += [] if kept.cleared else [kept]
            if kept.is_open and _has_worsened(kept, finding, sight.report.at, limits):
                tracked.events.append(Event("worsened", key, kept, finding))
    name, until = "", -inf
    for key, trouble, spell in sorted(missed, key=lambda each: each[1].start):
        joins = trouble.start <= until + limits.together_s
        name = name if joins else _name(key[0], trouble.component, trouble.start)
        until = max(until, trouble.seen_at)
        trouble = replace(trouble, incident=name, ongoing=False)
        tracked.events.append(Event("joined" if joins else "opened", key, trouble, spell))
    # A pager closes an alert by its name, so one that has had no all-clear keeps it.
    owed = (each for each in (*going_on, *(t for _, t, _ in begun)) if each.is_open)
    name = next((each.incident for each in (*owed, *going_on) if each.incident), "")
    cause = [each.component for each in incident.suspects[:1] if incident.confidence == "likely"]
    component = (*cause, *incident.components, incident.findings[0].subject)[0]
    name = name or _name(incident.findings[0].healthcheck, component, incident.start)
    for place, (key, trouble, spell) in enumerate(begun):
        tracked.troubles[key] = trouble = replace(trouble, incident=name)
        tracked.events.append(
            Event("joined" if place or going_on else "opened", key, trouble, spell)
        )


def _has_worsened(trouble: Trouble, finding: Anomaly, at: float, limits: CheckLimits) -> bool:
    """A weighed move is worse if it stops, or if a new wave takes it twice as far, or flat."""
    if not finding.is_weighed:
        return trouble.is_exceeded_by(finding, at)
    has_stopped = "zero" in aspects_of(finding).difference(trouble.aspects)
    is_new_wave = trouble.told_at + limits.together_s < finding.wave_start < inf
    is_further = distance_of(finding) > MUCH_FURTHER * trouble.distance
    return has_stopped or (is_new_wave and (is_further or "flatline" in finding.measures))


def _spells(finding: Anomaly, felt_until: float) -> list[Anomaly]:
    """Returns a finding's stretches, oldest first. One that hurts nobody ends with the impact."""
    others = [s for s in finding.spells if (s.start, s.end) != (finding.start, finding.end)]
    return [
        spell
        if finding.hurts or (spell.end or inf) <= felt_until
        else replace(spell, end=max(felt_until, spell.start))
        for spell in sorted((finding, *others), key=lambda spell: spell.start)
    ]


def _split(
    before: Trouble | None,
    spells: Sequence[Anomaly],
    incident: Incident,
    sight: "_Sight",
    limits: CheckLimits,
) -> tuple[Trouble | None, list[tuple[Trouble, Anomaly]]]:
    """Returns `before` with the stretches that continue it, and the troubles that follow it.

    Each of those comes with its strongest stretch.
    """
    latest, later, own_end = before, list[tuple[Trouble, Anomaly]](), -inf
    for spell in spells:
        end = inf if spell.end is None else spell.end
        if latest and not later and end < inf:
            is_past = spell.start < latest.seen_at if latest.cleared else end <= latest.start
            if is_past:
                continue
        if latest and not latest.cleared and sight.continues(latest, spell, limits):
            own_end = max(own_end, end)
            latest = replace(latest, seen_at=min(own_end, sight.report.at), felt=own_end == inf)
            if later:
                later[-1] = latest, max(later[-1][1], spell, key=lambda each: each.strength)
            else:
                before = latest
            continue
        own_end = end
        latest = _opened(spell, latest, incident, sight, limits)
        later.append((latest, spell))
    return before, later


def _opened(
    spell: Anomaly, before: Trouble | None, incident: Incident, sight: "_Sight", limits: CheckLimits
) -> Trouble:
    """Returns a new trouble. A repeat keeps what was told of the last, to be measured against."""
    start, seen_at = spell.start, sight.report.at if spell.end is None else spell.end
    trouble = Trouble(seen_at)
    if before:
        start = (
            min(max(incident.start, before.seen_at), seen_at) if start < before.seen_at else start
        )
        if sight.repeats(before, start, limits):
            trouble = replace(before, previous_end=before.seen_at, cleared=False, unseen=False)
        trouble = replace(trouble, ongoing=before.is_open, incident=before.incident)
    return replace(
        trouble,
        seen_at=seen_at,
        start=start,
        side=spell.side,
        component=sight.report.component_of(spell),
        step_s=spell.step_s,
        felt=spell.end is None,
        hurts=spell.hurts and not spell.is_weighed,
    )


def _name(healthcheck: str, component: str, start: float) -> str:
    where = "" if component == healthcheck else f" ({healthcheck})"
    return f"{component}{where} since {iso(start)[:16]}Z"


def _wait_s(trouble: Trouble, limits: CheckLimits) -> float:
    """Returns how long a metric must stay away. Having come back once, it gets the full wait.

    For slow samples that is then several steps, as one calm hour says little of what keeps coming.
    """
    if trouble.previous_end and trouble.side:
        return max(limits.all_clear_s, min(_CALM_STEPS * trouble.step_s, limits.reopen_s / 2))
    is_live = 0 < trouble.step_s < _LIVE_STEP_S
    return limits.all_clear_s * (_LIVE_SHARE if is_live else 1)


_Verdict = Literal["", "lost", "recovered", "closed", "dropped"]


@dataclass
class _Sight(ABC):
    """What one report shows of subjects that have been in trouble."""

    report: Report

    def update(self, subject: str, trouble: Trouble) -> Trouble:
        """Returns the trouble with whether it is in sight, and still felt."""
        is_lost = self._is_lost(subject, trouble)
        unseen, felt, seen_at = is_lost or subject in self._hidden, trouble.felt, trouble.seen_at
        if felt and not is_lost and subject not in self._found:
            lingers, seen_at = self._after_finding(subject, trouble)
            felt = lingers and not unseen
        elif felt and is_lost and subject in self._found:
            seen_at = self._found[subject].last or seen_at
        if (unseen, felt, seen_at) == (trouble.unseen, trouble.felt, trouble.seen_at):
            return trouble
        return replace(trouble, unseen=unseen, felt=felt, seen_at=seen_at)

    def verdict(self, subject: str, trouble: Trouble, limits: CheckLimits) -> _Verdict:
        quiet_s = self.report.at - trouble.seen_at
        if trouble.unseen:
            if self._is_lost(subject, trouble):
                return "lost"
            return "dropped" if quiet_s >= limits.reopen_s else ""
        if trouble.felt or subject in self._doubted:
            return ""
        return self._recovery(subject, trouble, limits) if self._is_watched(subject) else "dropped"

    def successes(self, subject: str, trouble: Trouble) -> int:
        """Returns how many of the subject's latest runs succeeded after the trouble began."""
        return 0

    @abstractmethod
    def continues(self, trouble: Trouble, spell: Anomaly, limits: CheckLimits) -> bool:
        """Whether a stretch belongs to a trouble that has not recovered."""

    @abstractmethod
    def repeats(self, before: Trouble, start: float, limits: CheckLimits) -> bool:
        """Whether a trouble that begins at `start` is the one before, come back."""

    @abstractmethod
    def _is_watched(self, subject: str) -> bool: ...

    @abstractmethod
    def _after_finding(self, subject: str, trouble: Trouble) -> tuple[bool, float]:
        """Returns whether a trouble whose finding has gone is still felt, and when it last was."""

    @abstractmethod
    def _recovery(self, subject: str, trouble: Trouble, limits: CheckLimits) -> _Verdict:
        """Returns how far a subject has recovered that is in sight, and no longer felt."""

    def _is_lost(self, subject: str, trouble: Trouble) -> bool:
        """Whether the report lacks what it would take to show the trouble."""
        report, health = self.report, (self.report.skills or {}).get(subject)
        if subject in self._unknown or (health and health.status == "NO DATA"):
            return True
        if subject in self._found:
            return False
        if not self._is_watched(subject):
            return bool(self._unknown or report.error)
        if "quality" in trouble.aspects:
            return any(name.startswith(f"{subject}/") for name in self._unknown)  # its scores
        return bool(report.error) and "threshold" in trouble.aspects  # its row may be the bad input

    @cached_property
    def _found(self) -> dict[str, Anomaly]:
        return {finding.subject: finding for finding in self.report.findings if is_trouble(finding)}

    @cached_property
    def _unknown(self) -> set[str]:
        return {gap.subject for gap in self.report.unknown} - self._doubted

    @cached_property
    def _doubted(self) -> set[str]:
        """The subjects whose newest sample shows harm that is not yet a finding."""
        return {gap.subject for gap in self.report.unknown if gap.reason == "unconfirmed"}

    @cached_property
    def _hidden(self) -> set[str]:
        """The subjects that are muted, or have had no events to be judged by."""
        context = self.report.context
        hidden = {c.subject for c in context if c.why == "chronic" or c.kind == "low-volume"}
        return hidden - self._found.keys()


class _MetricSight(_Sight):
    """A metric's trouble is over when it has stayed away for long enough."""

    def continues(self, trouble: Trouble, spell: Anomaly, limits: CheckLimits) -> bool:
        wait_s = _wait_s(replace(trouble, step_s=spell.step_s), limits)
        return trouble.unseen or spell.start - trouble.seen_at <= max(wait_s, spell.step_s)

    def repeats(self, before: Trouble, start: float, limits: CheckLimits) -> bool:
        return start - before.seen_at <= limits.reopen_s

    def _is_watched(self, subject: str) -> bool:
        """A pod that was replaced has no reading of its own, but its metric has others."""
        return subject in self._hidden or metric_of(subject) in self._metrics

    def _after_finding(self, subject: str, trouble: Trouble) -> tuple[bool, float]:
        return False, trouble.seen_at

    def _recovery(self, subject: str, trouble: Trouble, limits: CheckLimits) -> _Verdict:
        quiet_s = self.report.at - trouble.seen_at
        if trouble.hurts and self._is_outside(self._readings.get(subject), trouble.side):
            return ""
        if quiet_s < _wait_s(trouble, limits):
            return ""
        return "closed" if quiet_s >= limits.reopen_s else "recovered"

    @staticmethod
    def _is_outside(reading: Reading | None, side: str) -> bool:
        """Whether the newest sample of a metric that users feel is still beyond its band."""
        if not reading or reading.role != "impact" or reading.low is None or reading.high is None:
            return False
        above, below = reading.value > reading.high, reading.value < reading.low
        return (above and side != "low") or (below and side != "high")

    @cached_property
    def _readings(self) -> dict[str, Reading]:
        return {reading.subject: reading for reading in self.report.readings}

    @cached_property
    def _metrics(self) -> set[str]:
        return set(map(metric_of, self._readings))


class _SkillSight(_Sight):
    """A skill's trouble is over when its runs succeed, however long that takes."""

    def successes(self, subject: str, trouble: Trouble) -> int:
        health = self._skills.get(subject)
        if health is None or _last_success(health) <= trouble.start:
            return 0
        # Silence and poor output break no run of successes. A history with holes may show no
        # longer a run than before, and then counts whole.
        earlier = trouble.earlier_successes if (health.last_failure or 0) < trouble.start else 0
        return health.successes_in_a_row - (earlier if earlier < health.successes_in_a_row else 0)

    def continues(self, trouble: Trouble, spell: Anomaly, limits: CheckLimits) -> bool:
        return True

    def repeats(self, before: Trouble, start: float, limits: CheckLimits) -> bool:
        return False

    def _is_watched(self, subject: str) -> bool:
        return subject in self._skills

    def _after_finding(self, subject: str, trouble: Trouble) -> tuple[bool, float]:
        """It is felt while its last run failed, or it fails often enough for a warning."""
        health = self._skills.get(subject)
        failed_last = health is not None and (health.last_failure or 0) > _last_success(health)
        return failed_last or subject in self._warned, self.report.at

    def _recovery(self, subject: str, trouble: Trouble, limits: CheckLimits) -> _Verdict:
        if subject in self._found:
            return ""
        successes = self.successes(subject, trouble)
        idle_s = self.report.at - _last_success(self._skills[subject])
        works = successes >= SUCCESSES_TO_LEAVE or (successes and idle_s >= DAY)
        return "closed" if works else "recovered"

    @property
    def _skills(self) -> Mapping[str, SkillHealth]:
        return self.report.skills or {}

    @cached_property
    def _warned(self) -> set[str]:
        context = self.report.context
        return {c.subject for c in context if c.why == "warning" and c.kind in FAILURE_KINDS}


def _last_success(health: SkillHealth) -> float:
    return health.last_success or 0
