"""`check --every`: checking again and again in the foreground, and refreshing when that is due."""

import gc
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf

from twogate.base.times import DAY, MINUTE, iso
from twogate.followup.notify import Unsaved
from twogate.home.files import read_home_files
from twogate.home.targets import Target
from twogate.model.baseline import PROVISIONAL
from twogate.monitor.check import Checked

_LEAST_AGE_S = 5 * MINUTE  # of a baseline before it is refreshed, and between tries that fail
_GROWTH = 0.5  # a provisional baseline is learned again when its history has grown by this share


class _Stop(BaseException):
    """The process was asked to end."""


class Watch:
    """What lasts from one round of checks to the next."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.unsaved: Unsaved = {}
        self._say, self._said, self._said_before = say, set[str](), set[str]()
        self._is_writing = self._is_stopping = False
        self._refresh: subprocess.Popen[bytes] | None = None
        self._tried_at: dict[str, float] = {}
        self._lacking_since: dict[tuple[str, str], float] = {}  # series that have no baseline
        self._texts: dict[str, bytes] = {}  # of each healthcheck, when it was last refreshed

    def keep(self, check: Callable[[], None], every_s: float) -> None:
        """Calls `check` every `every_s` until SIGTERM or Ctrl-C. Its errors are only shown."""
        stops = {n: signal.signal(n, self._stop) for n in (signal.SIGTERM, signal.SIGINT)}
        try:
            while True:
                began = time.monotonic()
                self._said_before, self._said = self._said, set()
                try:
                    check()
                except BrokenPipeError:
                    raise
                except Exception as error:
                    self.say(f"warning: this check failed, and is tried again: {error!s}")
                gc.collect()  # a command otherwise collects so seldom that a watch would grow
                time.sleep(max(every_s - (time.monotonic() - began), every_s / 10))
        except _Stop:
            return
        finally:
            for number, handler in stops.items():
                signal.signal(number, handler)
            if self._refresh:
                self._refresh.terminate()  # each of its writes is atomic
                self._refresh.wait()

    def say(self, line: str) -> None:
        """Shows a line, unless the round before gave it too."""
        if line not in self._said_before:
            with suppress(OSError):  # a log on a full disk must not end the watch
                self._say(line)
        self._said.add(line)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Puts off a request to stop, so that what is sent is also remembered."""
        self._is_writing = True
        try:
            yield
        finally:
            self._is_writing = False
            if self._is_stopping:
                raise _Stop

    def refresh_if_due(self, checks: Sequence[Checked], at: float, env: str) -> None:
        """Starts a refresh in a process of its own, so that no check waits for it."""
        lacking = [
            (each.target.name, gap.subject)
            for each in checks
            for gap in each.report.unknown
            if gap.reason == "no-baseline"
        ]
        self._lacking_since = {key: self._lacking_since.get(key, at) for key in lacking}
        if self._refresh and self._refresh.poll() is None:
            return
        due = [each.target for each in checks if self._is_due(each, at)]
        if not due or (home := due[0].home) is None:
            return
        due = [target for target in due if target.home == home]
        for target in due:
            self._tried_at[target.name], self._texts[target.name] = at, _text_of(target)
        names = [target.healthcheck.name for target in due]
        self.say(f"refreshing {', '.join(names)}")
        options = "--home", str(home.root), "--env", env, "--at", iso(at)
        self._refresh = subprocess.Popen(
            [sys.executable, "-P", "-m", "twogate", "refresh", *options, "--", *names],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )

    def _is_due(self, checked: Checked, at: float) -> bool:
        """Whether its file was edited, or its baselines are a day old, provisional or lacking."""
        target = checked.target
        if target.is_path or checked.report.error:
            return False
        if self._texts.setdefault(target.name, text := _text_of(target)) != text:
            return True
        if abs(at - self._tried_at.get(target.name, -inf)) < _LEAST_AGE_S:
            return False
        refreshed_at = read_home_files(target.home).baselines.refreshed_at(target.name)
        age_s = abs(at - (refreshed_at or -inf))
        baselines = (each.baseline for each in checked.signals if each.baseline)
        histories = [baseline.traits.get(PROVISIONAL, inf) for baseline in baselines]
        histories += [
            at - since for key, since in self._lacking_since.items() if key[0] == target.name
        ]
        return age_s >= max(min(DAY, _GROWTH * min(histories, default=inf)), _LEAST_AGE_S)

    def _stop(self, *_: object) -> None:
        self._is_stopping = True
        if not self._is_writing:
            raise _Stop


def _text_of(target: Target) -> bytes:
    return target.home.healthcheck(target.healthcheck.name).read_bytes() if target.home else b""
