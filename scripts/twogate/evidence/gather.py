"""Reading the logs and spans of some trouble, and finding what changed in them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from twogate.base.errors import InputError, TwogateError
from twogate.base.reading import shown
from twogate.base.secrets import mask
from twogate.base.times import iso
from twogate.evidence.contrast import safe_text
from twogate.evidence.entries import Entry, entries
from twogate.evidence.lines import Pattern, changed_lines, patterns_of
from twogate.evidence.log_files import LogFile, Sample
from twogate.evidence.loki import loki_lines
from twogate.evidence.peers import Peers
from twogate.evidence.periods import LEAST_HISTORY_S, Periods
from twogate.evidence.places import Files, Loki, Places, component_of_file
from twogate.evidence.span_files import Traces
from twogate.evidence.stamps import Clock
from twogate.evidence.templates import error_kind
from twogate.evidence.traces import Walk
from twogate.model.mechanism import Evidence, Mechanism

_Read = TypeVar("_Read", Sample, Traces)

_KEPT = 12  # mechanisms of a component
_NOTES = 5


def gather(
    places: Places, periods: Periods, components: Collection[str], addresses: Mapping[str, str]
) -> Evidence:
    """Return what changed. Whatever cannot be read gives a note.

    `components` are those that metrics know, and `addresses` gives the one at each `host:port`.
    """
    notes: list[str] = []
    span_paths = {path for _, path in _paths(places.spans, notes)}
    log_files = [
        LogFile(
            path,
            place.component or component_of_file(path, components),
            Clock(place.zone, periods.until),
            is_named=bool(place.component),
        )
        for place, path in _paths([each for each in places.logs if isinstance(each, Files)], notes)
        if path not in span_paths
    ]
    traces, span_periods = _with_history(lambda p: Traces(sorted(span_paths), p), periods)
    sample, log_periods = _with_history(lambda p: Sample(log_files, p), periods)
    notes += traces.notes + sample.notes
    services = {span.service for trace in traces for span in trace.values()}
    known = {*components, *services}
    streams = [(file, entries(sample.lines(file), file.clock)) for file in log_files]
    found = [_owned(its, file.component, known, file.is_named) for file, its in streams]
    found += _from_loki(places, log_periods, known, notes)
    peers = _peers(known, addresses, log_files)
    patterns = patterns_of((entry for its in found for entry in its), log_periods, peers)
    walk = Walk(list(traces), patterns, span_periods, peers)
    by_clock = [pattern for pattern in patterns if pattern not in walk.joined]
    mechanisms = list(_strongest([*walk.mechanisms(), *changed_lines(by_clock, log_periods)]))
    if not notes:
        notes += _gaps(places, patterns, traces, periods)
    return Evidence(
        periods.since,
        tuple(mechanisms),
        tuple(sorted((_name(caller), _name(callee)) for caller, callee in walk.calls)),
        tuple(f"Evidence is missing: {mask(note)}" for note in dict.fromkeys(notes[:_NOTES])),
    )


def _paths(places: Iterable[Files], notes: list[str]) -> Iterator[tuple[Files, Path]]:
    """Yield each file once, with the first place that names it."""
    seen = set[Path]()
    for place in places:
        try:
            paths = {path.resolve(): path for path in place.paths()}
        except (InputError, OSError) as error:
            notes.append(str(error))
            continue
        yield from ((place, path) for real, path in paths.items() if real not in seen)
        seen.update(paths)


def _with_history(read: Callable[[Periods], _Read], periods: Periods) -> tuple[_Read, Periods]:
    """Read the periods. If there is next to nothing just before the trouble, read older history."""
    found = read(periods)
    if found.earlier and periods.last - found.earliest < LEAST_HISTORY_S:
        periods = periods.with_history_to(found.earlier)
        del found
        found = read(periods)
    return found, periods


def _owned(
    found: Iterable[Entry], name: str, known: Collection[str], is_named: bool
) -> Iterator[Entry]:
    """Give each entry the component that its line names, or else that of its log."""
    for entry in found:
        keeps = entry.component and not is_named and (entry.component in known or name not in known)
        yield entry if keeps else Entry(entry.time, name, *entry[2:])


def _from_loki(
    places: Places, periods: Periods, known: Collection[str], notes: list[str]
) -> Iterator[Iterator[Entry]]:
    for loki in (place for place in places.logs if isinstance(place, Loki)):
        clock = Clock(Files.zone, periods.until)
        try:
            for name, raws in loki_lines(loki, periods):
                yield _owned(entries(raws, clock), name, known, "component" in loki.settings)
        except TwogateError as error:
            notes.append(str(error))


def _peers(known: Collection[str], addresses: Mapping[str, str], files: Sequence[LogFile]) -> Peers:
    peers = Peers({*known, *(file.component for file in files if file.is_named)})
    for address, component in addresses.items():
        peers.listens(component, address)
    for file in files:
        with suppress(InputError):  # it has its note already
            peers.announced(file.component, file.head())
    return peers


def _strongest(mechanisms: Iterable[Mechanism]) -> Iterator[Mechanism]:
    """Yield each component's strongest few of each sort, with their text made safe to show."""
    kept: dict[object, set[object]] = {}
    for each in sorted(mechanisms, key=lambda each: (-each.size, each.is_repeated, each.what)):
        own = kept.setdefault((each.component, each.is_time, each.is_error), set())
        if len(own) < _KEPT and (key := (each.kind, each.what, each.link)) not in own:
            own.add(key)
            yield replace(
                each,
                component=_name(each.component),
                what=safe_text(each.what),
                operation=safe_text(each.operation),
                error_kind=error_kind(each.what) if each.is_error else "",
                link=each.link and (_name(each.link[0]), _name(each.link[1])),
            )


_name = lru_cache(maxsize=1 << 10)(safe_text)


def _gaps(
    places: Places, patterns: Sequence[Pattern], traces: Traces, periods: Periods
) -> Iterator[str]:
    """Yield a note for logs or spans that were read, but have nothing to compare."""
    when = f"from {iso(periods.since)} to {iso(periods.until)}"
    if places.logs and not any(max(each.times) > periods.lead for each in patterns):
        yield f"no log has a line {when}. If their times are local, set timezone in [[logs]]."
    where = shown(places.spans[0].pattern) if len(places.spans) == 1 else "the spans"
    starts = [span.start for trace in traces for span in trace.values()]
    if places.spans and max(starts, default=0) <= periods.since:
        yield f"there is no trace {when} in {where}."
    elif places.spans and min(starts) > periods.last:
        yield f"there is no trace from before {iso(periods.last)} in {where}, to compare with."
