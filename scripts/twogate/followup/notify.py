"""Telling the operator what is news.

Each channel has its own memory of what it was told, kept only once a delivery has succeeded. So a
failed one is tried again on the next run, and the channels that got it do not get it twice.
"""

import os
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, TypeAlias

from twogate.base.errors import InputError, TwogateError
from twogate.base.http import Client
from twogate.base.secrets import mask
from twogate.base.settings import Settings
from twogate.base.times import iso
from twogate.base.writing import UnwritableError, Writer
from twogate.followup import last_report
from twogate.followup.alerts import alerts_for
from twogate.followup.channels import Channel, channels_of, deadman_of
from twogate.followup.channels.address import Address
from twogate.followup.channels.alertmanager import Alertmanager
from twogate.followup.channels.apprise_service import AppriseService
from twogate.followup.channels.command import Command
from twogate.followup.channels.message import Message
from twogate.followup.channels.webhook import Webhook
from twogate.followup.issues import (
    LedgerResult,
    is_aeon,
    keeper_of,
    read_ledgers,
)
from twogate.followup.last_report import ChannelState, DamagedError, classification, findings_hash
from twogate.followup.messages import messages_for
from twogate.followup.news import announce
from twogate.followup.story import Story
from twogate.home.stored_json import stored_text
from twogate.home.targets import Target
from twogate.model.check_limits import CheckLimits
from twogate.model.report import Report
from twogate.model.series import Healthcheck
from twogate.monitor.check import Checked

_AEON_SCRIPT = "./notify"
_SAVE_EVERY_S = 1.0  # while sending. Rewriting the file after each of 500 messages is too slow
_MUTE_VARIABLE = "TWOGATE_NO_NOTIFY"  # `repair` sets it for the skills that it tries out
_MUTED = f"{_MUTE_VARIABLE} is set, so nothing was sent."
_NO_CHANNEL = (
    "there is no channel to notify, so nothing was sent. Add a [[notify]] table to the "
    "healthcheck, or set TWOGATE_NOTIFY_WEBHOOK or TWOGATE_NOTIFY_COMMAND."
)

# By file, healthcheck and channel: what was delivered but could not be written down.
Unsaved: TypeAlias = dict[Path, dict[tuple[str, str], ChannelState]]


@dataclass
class NotifyResult:
    sent: list[str] = field(default_factory=list)  # the channels that were told something
    failures: list[str] = field(default_factory=list)  # sentences, each to be shown as a warning
    withheld: list[str] = field(default_factory=list)  # the channels that a dry run did not tell
    error: InputError | None = None  # a faulty table, or a disk that could not remember the run

    def lines(self, name: str) -> list[str]:
        """Returns what to say of it on stderr, for the target called `name`."""
        return [
            *(f"{name}: notified {channel}" for channel in self.sent),
            *(f"{name}: would notify {channel}" for channel in self.withheld),
            *(f"warning: {name}: {failure}" for failure in self.failures),
        ]


def notify(
    results: Sequence[Checked],
    ledgers: Sequence[LedgerResult | None],
    writer: Writer,
    unsaved: Unsaved | None = None,
) -> list[NotifyResult]:
    """Sends the news of targets that share one memory folder, and pings their dead-man URLs.

    A ledger is None if the run recorded nothing. A process that checks again and again passes the
    same `unsaved` each time, so that a full disk does not make it repeat itself.
    """
    if os.environ.get(_MUTE_VARIABLE):
        return [NotifyResult(failures=[_MUTED]) for _ in results]
    standing = read_ledgers(results) if None in ledgers else []
    targets = [
        _Notifying(checked, ledger or standing[index])
        for index, (checked, ledger) in enumerate(zip(results, ledgers, strict=True))
    ]
    _Delivery(targets, writer, {} if unsaved is None else unsaved).run()
    for target in targets:
        target.vouch(writer.dry_run)
    return [target.result for target in targets]


def scope_of(target: Target) -> str:
    """Returns the name under which a target is remembered."""
    return keeper_of(target).healthcheck or "aeon"


class _Notifying:
    """One target's channels, and how telling them went. A faulty table stops no other channel."""

    def __init__(self, checked: Checked, ledger: LedgerResult) -> None:
        self.checked, self.ledger, self.scope = checked, ledger, scope_of(checked.target)
        self.runbooks = {s.series.name: s.series.metric.runbook for s in checked.signals}
        faults: list[InputError] = []
        self.channels, self.deadman = _channels(checked.target, faults), None
        try:
            self.runbooks[""] = checked.target.healthcheck.settings.text("runbook", "")
            self.deadman = deadman_of(checked.target.healthcheck)
        except InputError as error:
            faults.append(error)
        self.result = NotifyResult(error=next(iter(faults), None))
        self.report = checked.report
        if faults and not self.report.error:
            self.report = replace(self.report, error=mask(str(faults[0])))

    def vouch(self, dry_run: bool) -> None:
        """Pings the dead-man URL, if trouble would be seen and would reach someone."""
        report, result, has_channels = self.report, self.result, bool(self.channels)
        sees = report.verdict != "unknown" or (
            has_channels and bool(report.readings or report.skills)
        )
        heard = not (result.failures or result.error) and (has_channels or not report.findings)
        if self.deadman and sees and heard and not (report.error or report.only_skill or dry_run):
            _ping(self.deadman, result)
        if not (has_channels or result.error or (self.deadman and report.verdict == "healthy")):
            result.failures.append(_NO_CHANNEL)


class _Delivery:
    """One run's sending, under one lock: of two runs at once, the second finds the news told."""

    def __init__(self, targets: Sequence[_Notifying], writer: Writer, unsaved: Unsaved) -> None:
        self.targets, self.writer, self.at = targets, writer, targets[0].report.at
        self.path = last_report.last_report_path(targets[0].checked.target.memory)
        self.unsaved = unsaved.setdefault(self.path, {})
        self.summary: dict[str, Any] = {}
        self.disk_error: InputError | None = None
        self.saved_at = -inf

    def run(self) -> None:
        listeners: dict[Hashable, list[tuple[_Notifying, Channel]]] = defaultdict(list)
        for target in self.targets:
            for channel in target.channels:
                folder = channel.folder if isinstance(channel, Command) else None
                listeners[channel.key, folder].append((target, channel))
        with ExitStack() as held:
            with self._despite_the_disk():
                held.enter_context(self.writer.lock(self.path.parent))
            states = self._states() | self.unsaved
            for sharing in listeners.values():
                self._tell(sharing, states)
            for target in self.targets:
                self.summary |= _summary(target.report, bool(target.channels), target.result)
            self._save()
        for result in (target.result for target in self.targets) if self.disk_error else ():
            what = f"{', '.join(result.sent)} was notified, but that" if result.sent else "the run"
            result.error = InputError(f"{what} could not be remembered: {self.disk_error}")

    def _tell(
        self,
        sharing: Sequence[tuple[_Notifying, Channel]],
        states: Mapping[tuple[str, str], ChannelState],
    ) -> None:
        """Tells one channel the news of all the targets that use it."""
        before = [states.get((t.scope, channel.key), ChannelState()) for t, channel in sharing]
        checks = [target.checked for target, _ in sharing]
        all_news, _ = announce(
            [state.memory for state in before],
            [target.report for target, _ in sharing],
            limits_of(checks),
            [row for checked in checks for row in checked.incident_rows],
        )
        stories = [
            Story(news, target.ledger, target.runbooks)
            for (target, _), news in zip(sharing, all_news, strict=True)
        ]
        messages: dict[int, list[Message]] = defaultdict(list)
        for message, indexes in messages_for(stories):
            for index in indexes:
                messages[index].append(message)
        outcomes: dict[int, TwogateError | None] = {}  # by a message's id, so each is sent once
        for index, ((target, channel), story) in enumerate(zip(sharing, stories, strict=True)):
            with _noting_failure(channel, target.result, " It is tried again on the next run."):
                alerts = before[index].alerts
                if self.writer.dry_run:
                    target.result.withheld += [channel.name] if messages[index] else []
                elif isinstance(channel, Alertmanager):
                    alerts = channel.sync(alerts_for(story), alerts, time.time())
                else:
                    _send_once(channel, messages[index], outcomes)
                self.unsaved[target.scope, channel.key] = ChannelState(
                    story.news.state
                    if saw_source(target.checked)
                    else replace(story.news.state, checked_at=before[index].memory.checked_at),
                    firing=tuple(dict(alert.labels) for alert in alerts),
                    annotations=tuple(dict(alert.annotations) for alert in alerts),
                )
                if messages[index] and not self.writer.dry_run:
                    target.result.sent.append(channel.name)
                    self.summary["last_notified_at"] = iso(self.at)
                    if time.monotonic() - self.saved_at > _SAVE_EVERY_S:
                        self._save()

    def _states(self) -> dict[tuple[str, str], ChannelState]:
        """Returns each channel's state. A damaged file is put aside, and all is told afresh."""
        try:
            kept = last_report.remembered_in(stored_text(self.path), self.path)
        except DamagedError:
            kept = {}
            with self._despite_the_disk():
                self.targets[0].result.failures.append(
                    last_report.put_aside(self.path, self.writer)
                )
        return {(n, key): state for n, own in kept.items() for key, state in own.channels.items()}

    def _save(self) -> None:
        edit = partial(last_report.with_changes, path=self.path, at=self.at, summary=self.summary)
        with self._despite_the_disk():
            self.writer.update(self.path, partial(edit, states=self.unsaved))
            self.unsaved.clear()
        self.saved_at = time.monotonic()

    @contextmanager
    def _despite_the_disk(self) -> Iterator[None]:
        """Notes a full or read-only disk, and goes on: the news is sent, and sent again."""
        try:
            yield
        except (UnwritableError, DamagedError) as error:
            self.disk_error = self.disk_error or error


def saw_source(checked: Checked) -> bool:
    """Whether a check got any data. If not, the next one's window must cover its time too."""
    return bool(checked.signals or checked.fleet or checked.report.findings)


def limits_of(checks: Sequence[Checked]) -> CheckLimits:
    """Returns the settings of targets that share a home. One that could not be read has none."""
    return max(checks, key=lambda checked: saw_source(checked)).rules.check


def _send_once(
    channel: Command | Webhook | AppriseService,
    messages: Sequence[Message],
    outcomes: dict[int, TwogateError | None],
) -> None:
    """Sends the messages that no other target has sent. Raises the error of any that failed."""
    if not messages:
        channel.check()  # a channel that has broken should be known before it is needed
    for message in messages:
        if id(message) not in outcomes:
            outcomes[id(message)] = None
            try:
                channel.send(message)
            except TwogateError as error:
                outcomes[id(message)] = error
    for failure in filter(None, (outcomes[id(message)] for message in messages)):
        raise failure


def broadcast(target: Target, message: Message, writer: Writer) -> NotifyResult:
    """Sends one message, with no memory of it, to every channel that takes text."""
    if os.environ.get(_MUTE_VARIABLE):
        return NotifyResult(failures=[_MUTED])
    result = NotifyResult()
    channels = [c for c in _channels(target) if not isinstance(c, Alertmanager)]
    for channel in channels:
        with _noting_failure(channel, result):
            if not writer.dry_run:
                channel.send(message)
            (result.withheld if writer.dry_run else result.sent).append(channel.name)
    if not channels:
        result.failures.append(_NO_CHANNEL)
    return result


def validate(healthcheck: Healthcheck) -> list[str]:
    """Raises InputError for a faulty table, and returns what would fail here. Sends nothing."""
    channels, deadman = channels_of(healthcheck), deadman_of(healthcheck)
    problems = []
    for check in [channel.check for channel in channels] + ([deadman.check] if deadman else []):
        try:
            check()
        except TwogateError as error:
            problems.append(mask(str(error)))
    return problems


def with_fleet_script(target: Target) -> Target:
    """Returns the target with its `./notify`, if it has one, as a channel beside any others."""
    healthcheck, folder = target.healthcheck, target.fleet_root
    if not folder or not (folder / _AEON_SCRIPT).is_file():
        return target
    table = {"type": "command", "command": [_AEON_SCRIPT], "folder": str(folder.absolute())}
    tables = [*(known.values for known in healthcheck.settings.tables("notify")), table]
    settings = healthcheck.settings.overlaid(Settings({"notify": tables}))
    return replace(target, healthcheck=replace(healthcheck, settings=settings))


def _channels(target: Target, faults: list[InputError] | None = None) -> list[Channel]:
    channels = channels_of(target.healthcheck, target.memory.parent, faults)
    if not channels and not faults and is_aeon(target):
        channels = channels_of(with_fleet_script(target).healthcheck)
    return list({channel.key: channel for channel in channels}.values())


@contextmanager
def _noting_failure(channel: Channel, result: NotifyResult, then: str = "") -> Iterator[None]:
    try:
        yield
    except TwogateError as error:
        result.failures.append(mask(f"could not notify through {channel.name}: {error}{then}"))


def _summary(report: Report, has_channels: bool, result: NotifyResult) -> dict[str, Any]:
    summary: dict[str, Any] = {"last_run_at": iso(report.at)}
    if not report.only_skill and not report.error:
        summary["classification"] = classification(report)
        if not report.findings or (has_channels and not result.failures):
            summary["hash"] = findings_hash(report)
    return summary


def _ping(deadman: Address, result: NotifyResult) -> None:
    try:
        Client("the dead-man URL", deadman.url, timeout_s=10, longest_wait_s=10).get()
    except TwogateError as error:
        result.failures.append(mask(f"the dead-man ping failed: {error}"))
