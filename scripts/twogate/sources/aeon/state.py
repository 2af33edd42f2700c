"""`memory/cron-state.json`: what each version of it says, and the runs that they add up to."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from twogate.base.errors import InputError
from twogate.base.reading import read_json, shown
from twogate.base.secrets import mask
from twogate.base.text import one_line
from twogate.base.times import DAY, HOUR, parse_time
from twogate.model.runs import Counters, Run, RunStatus

STATE_FILE = "memory/cron-state.json"
_LONGEST_RUN_S = HOUR  # a job is stopped after 50 minutes
_AUDITED_S = 14 * DAY
_TOLERATED_GAPS = 0.1  # of the runs recorded: two jobs that push at once can lose an outcome
_ENTRY_END = b"\n  }"
# Each version of an entry repeats most of the one before.
_time = lru_cache(maxsize=4096)(parse_time)
_masked = lru_cache(maxsize=1024)(mask)


class StateVersion(NamedTuple):
    """One skill's entry in one version. A time that it lacks is guessed only in `counters`."""

    counters: Counters
    outcomes: tuple[tuple[float, RunStatus], ...]  # time and status, oldest first

    @property
    def ts(self) -> float:
        return max(self.counters.last_success or 0, self.counters.last_failed or 0)


@dataclass
class StateLog:
    """Every different entry that the versions have held. Their order does not matter, so merges,
    copied commits and resets do no harm."""

    sightings: dict[str, list[StateVersion]] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # of the current file, by skill
    _seen: set[bytes] = field(default_factory=set)
    _current: frozenset[str] = frozenset()  # the skills in the current file

    def add_current(self, path: Path) -> None:
        """Add the file as it is now. Raises InputError when it cannot be read as a whole."""
        state = read_json(path)
        if not isinstance(state, dict):
            raise InputError("this is not an object of skills", "Restore it from git.", shown(path))
        self.faults, self._current = self._add(state), frozenset(map(one_line, state))

    def add_earlier(self, version: bytes) -> None:
        """Add an old version. Only the entry or two in which it differs are parsed."""
        pieces = version.split(_ENTRY_END)
        try:
            for piece in pieces[:-1]:
                if piece not in self._seen:
                    self._add(json.loads(b"{%b}}" % piece.lstrip(b"{,")))
                    self._seen.add(piece)
            if pieces[-1].strip() == b"}":
                return
        except (ValueError, RecursionError):
            pass  # laid out in some other way than `jq` does it
        try:
            state = json.loads(version)
        except (ValueError, RecursionError):
            return
        for skill, entry in state.items() if isinstance(state, dict) else ():
            if (written := repr((skill, entry)).encode()) not in self._seen:
                self._seen.add(written)
                self._add({skill: entry})

    def runs(self) -> Iterator[Run]:
        for skill, sightings in self.sightings.items():
            found: dict[tuple[float, str], Run] = {}
            for sighting in sightings:
                for outcome in sighting.outcomes:
                    if outcome not in found:
                        found[outcome] = _run(skill, *outcome, sighting)
            yield from found.values()

    def counters(self, skill: str, until: float) -> Counters | None:
        """The entry as it stood at `until`, if we have seen it so."""
        earlier = [sighting for sighting in self.sightings[skill] if sighting.ts <= until]
        if not earlier:
            return None
        sent = (sighting.counters.last_dispatch for sighting in self.sightings[skill])
        dispatch = max((ts for ts in sent if ts is not None and ts <= until), default=None)
        return replace(max(reversed(earlier), key=lambda s: s.ts).counters, last_dispatch=dispatch)

    def dispatches(self) -> set[float]:
        sent = (each.counters.last_dispatch for some in self.sightings.values() for each in some)
        return set(filter(None, sent))

    def counted_from(self) -> float | None:
        """The first run that the current file counts, if known. A fork's owner often empties it."""
        firsts = []
        for skill in self._current:
            counting = [each for each in self.sightings.get(skill, ()) if each.counters.total_runs]
            if counting:
                ones = (each.ts for each in counting if each.counters.total_runs == 1)
                firsts.append(max(ones, default=0))
        return min(firsts, default=0) or None

    def starts_with_first_run(self, skill: str) -> bool:
        first = min(self.sightings[skill], key=lambda sighting: sighting.ts)
        return len(first.outcomes) <= 1 and (first.counters.total_runs or 0) <= 1

    def accounts_for_counters(self, skills: set[str]) -> bool:
        """False when the counters show recent runs that no version recorded, as after a squash."""
        watched = [self.sightings[skill] for skill in skills & set(self.sightings)]
        after = max((s.ts for sightings in watched for s in sightings), default=0) - _AUDITED_S
        recorded = unrecorded = 0
        for sightings in watched:
            total, known = 0, set[tuple[float, str]]()
            for sighting in sorted(sightings, key=lambda sighting: sighting.ts):
                new = len(set(sighting.outcomes) - known)
                known.update(sighting.outcomes)
                counted, total = (
                    (sighting.counters.total_runs or 0) - total,
                    sighting.counters.total_runs or 0,
                )
                if sighting.ts > after:
                    recorded, unrecorded = recorded + new, unrecorded + max(0, counted - new)
        return unrecorded <= _TOLERATED_GAPS * recorded

    def _add(self, state: Mapping[str, Any]) -> dict[str, str]:
        faults = {}
        for key, entry in state.items():
            try:
                sighting = _sighting(entry)
            except ValueError as error:
                faults[one_line(key)] = one_line(str(error))
            else:
                self.sightings.setdefault(one_line(key), []).append(sighting)
        return faults


def _sighting(entry: Any) -> StateVersion:
    if not isinstance(entry, dict):
        raise ValueError("it is not an object")
    success, failure, dispatch = (
        _time(str(written)) if (written := entry.get(key)) else None
        for key in ("last_success", "last_failed", "last_dispatch")
    )
    in_a_row, status = _count(entry.get("consecutive_failures")), entry.get("last_status")
    is_failing = in_a_row or status == "failed"
    if is_failing and success is not None and success == failure:
        success -= 1  # the times cannot say which came last, but the entry does
    times: list[tuple[float | None, RunStatus]] = [(success, "success"), (failure, "failed")]
    outcomes = tuple(sorted((ts, outcome) for ts, outcome in times if ts is not None))
    if failure is None and is_failing:
        if dispatch is None and success is None:
            raise ValueError("it says that the skill failed, but not when")
        failure = max(dispatch or 0, (success or 0) + 1)
    elif success is None and status == "success":
        success = dispatch
    total, successes = _runs_and_successes(entry)
    error = _masked(str(entry.get("last_error") or ""))
    rate, score = (
        _within(entry.get("success_rate"), 0, 1),
        _within(entry.get("last_quality_score"), 1, 5),
    )
    counters = Counters(success, failure, dispatch, total, successes, in_a_row, error, rate, score)
    return StateVersion(counters, outcomes)


def _runs_and_successes(entry: Mapping[str, Any]) -> tuple[int | None, int | None]:
    """The totals of runs and of successes. One that is missing is worked out from the others."""
    total, successes, failures = (
        _count(entry.get(key)) for key in ("total_runs", "total_successes", "total_failures")
    )
    if total is None:
        return None if successes is None or failures is None else successes + failures, successes
    if successes is not None:
        return total, successes
    if failures is not None:
        return total, max(0, total - failures)
    rate = _within(entry.get("success_rate"), 0, 1)
    return total, None if rate is None else round(total * rate)


def _within(written: Any, lowest: float, highest: float) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        if lowest <= (value := float(written)) <= highest:
            return value
    return None


def _count(written: Any) -> int | None:
    digits = str(written).removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 16 else None


def _run(skill: str, ts: float, status: RunStatus, sighting: StateVersion) -> Run:
    counters, before = sighting.counters, sighting.outcomes[0][0]
    sent = counters.last_dispatch
    # The dispatch is this run's only if no other outcome came between them.
    its_own = sent is not None and 0 <= ts - sent <= _LONGEST_RUN_S and not sent < before < ts
    duration_s = ts - sent if sent is not None and its_own else None
    error = counters.last_error if status == "failed" else ""
    return Run(skill, ts, status, error, duration_s=duration_s)
