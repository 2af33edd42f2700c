"""What a series of checks adds up to: episodes, alerts, notifications and muted spells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from twogate.followup.incidents import RowBook
from twogate.followup.messages import messages_for
from twogate.followup.news import NotifyState, announce
from twogate.followup.story import Story
from twogate.followup.track import Tracked, key_of
from twogate.followup.trouble import Key
from twogate.model.check_limits import CheckLimits
from twogate.model.incident_rows import IncidentRow
from twogate.model.report import Report


@dataclass
class Muted:
    """A stretch in which an entry kept a subject out of the findings."""

    subject: str
    entry: str
    start: float
    end: float
    seen: list[Mapping[str, float]] = field(default_factory=list)  # its numbers at each check


@dataclass
class Episode:
    """A recorded incident, from the first check that reported it to the first that did not."""

    subjects: list[str]
    kind: str
    start: float
    evidence: str  # of its leading finding, when first reported
    systemic: bool = False
    end: float | None = None

    def meets(self, other: "Episode") -> bool:
        """Whether the two share a subject and a moment."""
        overlap = self.start < (other.end or inf) and other.start < (self.end or inf)
        return overlap and not set(self.subjects).isdisjoint(other.subjects)


@dataclass(frozen=True)
class Sent:
    """A message that a channel would have got."""

    at: float
    title: str
    changes: Mapping[str, Sequence[str]]  # as in a webhook's JSON


@dataclass
class Timeline:
    """One healthcheck's share of a replay. A message that spans several is in the first's."""

    episodes: list[Episode] = field(default_factory=list)
    alerts: list[float] = field(default_factory=list)
    messages: list[Sent] = field(default_factory=list)
    muted: list[Muted] = field(default_factory=list)

    @property
    def notifications(self) -> int:
        return len(self.messages)

    def not_in(self, other: "Timeline") -> list[Episode]:
        return [mine for mine in self.episodes if not any(map(mine.meets, other.episodes))]


class Listener:
    """Stands in for `--record --notify`: it keeps rows and one channel's memory, in memory."""

    def __init__(self, timelines: Mapping[str, Timeline], limits: CheckLimits) -> None:
        self.timelines, self.limits, self.book = timelines, limits, RowBook()
        self.states = dict.fromkeys(timelines, NotifyState())
        self.reviewed: Sequence[IncidentRow] = ()
        self._episodes: dict[tuple[str, str], Episode] = {}  # by healthcheck and incident id
        self._reported: dict[tuple[str, str], set[Key]] = {}  # the open ones' findings
        self._muting: dict[tuple[str, str, str], Muted] = {}  # by healthcheck, subject and entry

    def hear(self, reports: Sequence[Report], passed_over: float = 0) -> None:
        """Takes in the reports of one moment, one for each timeline. Call it in order of time.

        `passed_over` is the time of the check before, if that was left out for holding no news.
        """
        states, at = [self.states[report.healthcheck] for report in reports], reports[0].at
        states = [replace(each, checked_at=max(each.checked_at, passed_over)) for each in states]
        all_news, tracked = announce(states, reports, self.limits, self.reviewed)
        for news in all_news:
            self.states[news.report.healthcheck] = news.state
            if news.notice.new or news.notice.worse:
                self.timelines[news.report.healthcheck].alerts.append(at)
        if any(news.notice for news in all_news):
            for message, _ in messages_for([Story(news) for news in all_news]):
                changes = {k: what for k, what in message.details["changes"].items() if what}
                if changes.keys() - {"unknown"}:  # a replay judges only the series that moved
                    sent = Sent(at, message.title, changes)
                    self.timelines[message.details["healthcheck"]].messages.append(sent)
        self.book.apply(tracked, at)
        self._follow_episodes(tracked, at)
        self._follow_mutes(reports)

    def awaited(self) -> list[set[Key]]:
        """Returns sets of subjects such that, once none of a set is a finding, something ends."""
        episodes = [keys for keys in self._reported.values() if keys]
        keys = (key for keys in episodes for key in keys)
        return episodes + [{key} for key in keys if not self.states[key[0]].told[key[1]].cleared]

    def _follow_episodes(self, tracked: Tracked, at: float) -> None:
        # One whose subject is out of sight is not known to be over.
        lost = (event.key for event in tracked.events if event.kind == "lost")
        names = {(key[0], self.book.latest[key].id) for key in lost} & self._reported.keys()
        reported: dict[tuple[str, str], set[Key]] = {name: set() for name in names}
        for incident in tracked.incidents:
            for finding in incident.findings:
                name = finding.healthcheck, self.book.latest[key_of(finding)].id
                if (episode := self._episodes.get(name)) is None:
                    episode = self._episodes[name] = Episode([], finding.kind, at, finding.evidence)
                    self.timelines[finding.healthcheck].episodes.append(episode)
                episode.systemic, episode.end = episode.systemic or incident.systemic, None
                episode.subjects += [] if finding.subject in episode.subjects else [finding.subject]
                reported.setdefault(name, set()).add(key_of(finding))
        for name in self._reported.keys() - reported.keys():
            self._episodes[name].end = at
        self._reported = reported

    def _follow_mutes(self, reports: Sequence[Report]) -> None:
        muting = {}
        for report, seen in ((r, c) for r in reports for c in r.context if c.why == "chronic"):
            key, start = (report.healthcheck, seen.subject, seen.entry), seen.start or report.at
            if (spell := self._muting.get(key)) is None:
                spell = Muted(seen.subject, seen.entry, start, start)
                self.timelines[report.healthcheck].muted.append(spell)
            skill = (report.skills or {}).get(seen.subject)
            spell.end = seen.end or report.at
            spell.seen.append(skill.measures if skill else seen.numbers)
            muting[key] = spell
        self._muting = muting
