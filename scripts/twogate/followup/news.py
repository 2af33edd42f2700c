"""Which of the tracker's events a channel is told, with its reminders and blind spots.

`check --notify` and `backtest` both decide here. The caller keeps a new NotifyState only once its
Notice has been delivered.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf, isfinite

from twogate.base.times import DAY, MINUTE, WEEK
from twogate.followup.outage_news import beyond_outage, recoveries_to_tell
from twogate.followup.repeats import is_news
from twogate.followup.track import Event, Tracked, is_trouble, key_of, track
from twogate.followup.trouble import SERIOUS, Key, Trouble, aspects_of, distance_of
from twogate.judge.signals import silence_limit_s
from twogate.model.check_limits import CheckLimits
from twogate.model.incident_rows import IncidentRow
from twogate.model.report import Anomaly, Incident, Report, worst_severity

PAGES_KEPT_S = 4 * WEEK  # for `self-review`
_REMINDER_DAYS = (1, 3, 7)  # and weekly from then on
_CLOCKS_DIFFER_S = 15 * MINUTE  # what is remembered from further ahead was under a wrong clock


@dataclass(frozen=True)
class NotifyState:
    """What one channel has been told about one healthcheck, as it is kept between runs."""

    told: Mapping[str, Trouble] = field(default_factory=dict)
    news_at: float = 0  # reminders count from here
    reminded_at: float = 0
    unknown_since: Mapping[str, float] = field(default_factory=dict)
    unknown_told: tuple[str, ...] = ()
    stale_told: bool = False
    checked_at: float = 0  # by the last check that saw its source
    paged_at: tuple[float, ...] = ()  # the checks that told of something new or worse

    def as_of(self, at: float) -> "NotifyState":
        """Returns it without what was remembered under a clock that ran ahead of `at`."""
        latest = max(self.checked_at, self.reminded_at, *self.unknown_since.values())
        if latest <= at + _CLOCKS_DIFFER_S:
            return self
        told = {s: t for s, t in self.told.items() if t.told_at <= at}
        told = {s: replace(t, seen_at=min(t.seen_at, at), lost_at=0) for s, t in told.items()}
        paged_at = tuple(time for time in self.paged_at if time <= at)
        return NotifyState(
            told, min(self.news_at, at), min(self.reminded_at, at), paged_at=paged_at
        )


@dataclass(frozen=True)
class Notice:
    """Each tuple holds subjects."""

    new: tuple[str, ...] = ()
    worse: tuple[str, ...] = ()
    reminders: tuple[str, ...] = ()
    cleared: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    stale: bool = False
    dropped: tuple[str, ...] = ()  # in trouble, and no longer watched

    def __bool__(self) -> bool:
        return any(vars(self).values())


@dataclass(frozen=True)
class News:
    """One healthcheck's share of a check."""

    report: Report
    state: NotifyState  # to be kept once the notice is delivered
    notice: Notice
    troubles: Mapping[str, Trouble]  # those of `state`, and those that it has just let go of
    missed: Sequence[Event] = ()  # earlier troubles of the new subjects, between two checks


def announce(
    states: Sequence[NotifyState],
    reports: Sequence[Report],
    limits: CheckLimits,
    rows: Sequence[IncidentRow] = (),
) -> tuple[list[News], Tracked]:
    """Returns the news in each report for a channel whose memory of it is the state beside it.

    An incident that spans these healthchecks is told once, and cleared once.
    """
    states = [state.as_of(report.at) for state, report in zip(states, reports, strict=True)]
    pairs = list(zip(states, reports, strict=True))
    known = {(r.healthcheck, s): trouble for state, r in pairs for s, trouble in state.told.items()}
    telling = _Telling(track(known, reports, limits), limits, reports[0].at, rows)
    memories = {report.healthcheck: state for state, report in pairs}
    for incident in telling.tracked.incidents:
        telling.tell(incident, memories)
    recovered = (event for event in telling.tracked.events if event.kind == "recovered")
    owed = {event.key: event.trouble for event in recovered if event.trouble.ongoing}
    telling.cleared = recoveries_to_tell(owed, telling.troubles)
    return [telling.news(state, report) for state, report in pairs], telling.tracked


class _Telling:
    """One check's events, while it is being decided which of them are told."""

    def __init__(
        self, tracked: Tracked, limits: CheckLimits, at: float, rows: Sequence[IncidentRow]
    ) -> None:
        self.tracked, self.troubles, self.limits, self.at = tracked, tracked.troubles, limits, at
        self.reviewed = [row for row in rows if row.review != "unreviewed"]
        self.new: list[Key] = []
        self.cleared: set[Key] = set()
        self.worse = [event.key for event in tracked.events if event.kind == "worsened"]
        self.begun: dict[Key, list[Event]] = {}
        for event in (event for event in tracked.events if event.kind in ("opened", "joined")):
            self.begun.setdefault(event.key, []).append(event)

    def tell(self, incident: Incident, memories: Mapping[str, NotifyState]) -> None:
        """Decides what is new or worse in an incident, and notes how it was told."""
        findings = {key_of(finding): finding for finding in incident.findings}
        new = [key for key, found in findings.items() if self._is_new(found, memories[key[0]])]
        worse = [key for key in self.worse if key in findings]
        told = [t for key in findings if key not in new and (t := self.troubles[key]).is_open]
        told_at = max((trouble.told_at for trouble in told), default=-inf)
        if incident.kind == "outage":
            news = beyond_outage(incident, {*new, *worse}, self.troubles)
        elif not incident.findings[0].side:
            news = {*new, *worse}
        else:
            news = set(worse) | {
                key for key in new if not self._only_joins(findings[key], told, memories[key[0]])
            }
        for key, finding in findings.items():
            trouble = self.troubles[key]
            # A message shows all of a service's incident as it is now.
            if key in new or key in worse or (news and finding.side and trouble.felt):
                self.troubles[key] = _told(
                    trouble, finding, told_at if told and not news else self.at
                )
            elif finding.side and trouble.is_open:
                # It only rises until the all-clear: Alertmanager routes by it, and pages anew.
                severity = worst_severity((finding.severity, trouble.severity))
                self.troubles[key] = replace(trouble, severity=severity)
        self.new += [key for key in new if key in news]
        self.worse = [key for key in self.worse if key in news or key not in findings]

    def _only_joins(self, finding: Anomaly, told: Sequence[Trouble], memory: NotifyState) -> bool:
        """Whether it began with the troubles that were told and is no graver, so is no second page.

        Known harm joins only known harm.
        """
        trouble = self.troubles[key_of(finding)]
        told = [each for each in told if each.hurts or not trouble.hurts]
        spread_until = max((each.told_at for each in told), default=-inf) + self.limits.together_s
        # One that a later check still saw as no finding is new, however long it had been odd.
        began = min(max(trouble.start, memory.checked_at), finding.wave_start)
        was_serious = any(each.severity in SERIOUS for each in told)
        return began <= spread_until and (was_serious or finding.severity not in SERIOUS)

    def _is_new(self, finding: Anomaly, memory: NotifyState) -> bool:
        key = key_of(finding)
        trouble, begun = self.troubles[key], self.begun.get(key, [])
        if not begun and (trouble.ongoing or trouble.cleared):
            return False
        # It was over by the last check. A window widened for the record shows such trouble, and a
        # refresh can make a finding of a move that had been too small. Neither is news.
        was_judged = finding.is_weighed and finding.subject not in memory.unknown_since
        late_s = (
            silence_limit_s(trouble.step_s, self.limits) if was_judged else self.limits.window_s
        )
        if trouble.seen_at < memory.checked_at - late_s:
            return False
        rows = [row for row in self.reviewed if (row.healthcheck, row.subject) == key]
        spells = [(event.finding or finding, event.trouble) for event in begun]
        spells += [(finding, trouble)] if (finding.end or inf) > trouble.start else []
        return any(is_news(spell, its, rows, self.limits, self.at) for spell, its in spells)

    def news(self, before: NotifyState, report: Report) -> News:
        name = report.healthcheck
        events = [event for event in self.tracked.events if event.key[0] == name]
        cleared = sorted(key for key in self.cleared if key[0] == name)
        dropped = [e.key for e in events if e.kind == "dropped" and _is_unwatched(e.trouble)]
        new, worse = ([key for key in keys if key[0] == name] for keys in (self.new, self.worse))
        lost = self._lost(events)
        told = {key[1]: trouble for key, trouble in self.troubles.items() if key[0] == name}
        news_at = max([before.news_at, *(trouble.told_at for trouble in told.values())])
        paged_at = before.paged_at
        if new or worse:
            paged_at = (*(at for at in paged_at if at > self.at - PAGES_KEPT_S), self.at)
        state = replace(
            before,
            told=told,
            news_at=news_at,
            reminded_at=max(news_at, before.reminded_at),
            checked_at=report.at,
            paged_at=paged_at,
        )
        reminders: tuple[str, ...] = ()
        if report.at >= next_reminder(state, self.limits):
            going_on = (finding.subject for finding in report.findings if is_trouble(finding))
            reminders = tuple(subject for subject in going_on if told[subject].felt)
            told |= {subject: replace(told[subject], ongoing=True) for subject in reminders}
            state = replace(state, reminded_at=report.at) if reminders else state
        state, unknown, stale = _blind_spots(state, report, lost, self.limits)
        new_, worse_, cleared_, dropped_ = (
            tuple(subject for _, subject in keys) for keys in (new, worse, cleared, dropped)
        )
        notice = Notice(new_, worse_, reminders, cleared_, unknown, stale, dropped_)
        troubles = {event.key[1]: event.trouble for event in events} | told
        missed = [event for key in new for event in self.begun.get(key, [])[:-1]]
        return News(report, state, notice, troubles, missed)

    def _lost(self, events: Sequence[Event]) -> list[str]:
        """Returns the open troubles that have just gone out of sight, and marks them as told.

        That is no news while another part of their incident shows it to be going on.
        """
        keys = [event.key for event in events if event.kind == "lost"]
        shown = {t.incident for t in self.troubles.values() if keys and t.felt and not t.unseen}
        lost = []
        for key in keys:
            trouble = self.troubles[key]
            is_due = trouble.lost_at + self.limits.all_clear_s < trouble.seen_at
            if trouble.is_open and is_due and trouble.incident not in shown:
                self.troubles[key] = replace(trouble, lost_at=self.at)
                lost.append(key[1])
        return lost


def _told(trouble: Trouble, finding: Anomaly, at: float) -> Trouble:
    """Returns the trouble as a message at `at` shows it."""
    keeps_severity = finding.side and trouble.is_open
    distance = distance_of(finding)
    return replace(
        trouble,
        told_at=at,
        outage="" if finding.side else trouble.outage,
        ongoing=not trouble.cleared,
        severity=worst_severity((finding.severity, trouble.severity if keeps_severity else "low")),
        strength=max(finding.strength, trouble.strength),
        distance=max(distance, trouble.distance) if isfinite(distance) else trouble.distance,
        aspects=tuple(sorted(aspects_of(finding).union(trouble.aspects))),
    )


def _is_unwatched(trouble: Trouble) -> bool:
    """Whether a dropped trouble needs a last word. Whoever muted one knows of it."""
    return trouble.is_open and not trouble.unseen


def next_reminder(state: NotifyState, limits: CheckLimits) -> float:
    days = (state.reminded_at - state.news_at) // DAY
    if limits.daily_reminders:
        due = days + 1
    else:
        due = next((day for day in _REMINDER_DAYS if day > days), (days // 7 + 1) * 7)
    return state.news_at + due * DAY


def _blind_spots(
    state: NotifyState, report: Report, lost: Sequence[str], limits: CheckLimits
) -> tuple[NotifyState, tuple[str, ...], bool]:
    """Returns the state, the unknowns to tell, and whether to tell of stale baselines.

    Each is told once: bad input and `lost` troubles at once, and other unknowns when they last.
    """
    if report.only_skill:
        return state, tuple(lost), False
    broken = [report.healthcheck] if report.error else []
    subjects = [*(gap.subject for gap in report.unknown if gap.reason != "unconfirmed"), *broken]
    since = {subject: state.unknown_since.get(subject, report.at) for subject in subjects}
    due = {*state.unknown_told, *lost, *broken}
    told = [s for s in since if s in due or report.at - since[s] >= limits.unknown_notice_s]
    said = {*state.unknown_told, *(broken if lost else ())}  # it is given as why they are lost
    fresh = dict.fromkeys([*lost, *(subject for subject in told if subject not in said)])
    stale = report.stale_age_s is not None
    after = replace(state, unknown_since=since, unknown_told=tuple(told), stale_told=stale)
    return after, tuple(fresh), stale and not state.stale_told
