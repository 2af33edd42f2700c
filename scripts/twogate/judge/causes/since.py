"""Ranking the causes of trouble that began at a known time, by the samples before it alone."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from twogate.base.text import listed
from twogate.base.times import MINUTE, just_before, short_time
from twogate.detect.timing import step_of
from twogate.judge.causes.blame import waits_for_the_unknown
from twogate.judge.causes.graph import Graph
from twogate.judge.causes.moves import (
    FELT,
    Family,
    Move,
    Volumes,
    bad_sides,
    family_of,
    silence,
    stores_among,
)
from twogate.judge.causes.ranking import has_clear_winner, rank
from twogate.judge.causes.scores import CLEAR, NOTICEABLE, Rank
from twogate.judge.causes.suspects import LISTED, System, merged, passed_on
from twogate.judge.causes.wording import described
from twogate.model.changes import Call, Change
from twogate.model.mechanism import NO_EVIDENCE, Evidence
from twogate.model.report import Anomaly, Incident, RuledOut, Unknown
from twogate.model.series import Floats, Series

LEAST_HISTORY = 20  # samples
_LIKELY = 2.5  # with no gates to say that anything is wrong, a winner must also be large
_LIKELY_ALONE = 2.0  # where nothing else has left its usual range
_BUCKET_S = 5 * MINUTE  # samples this far apart are often totals, stamped with their start
_SPREADS_S = MINUTE  # until then, a caller's scrapes may show what its callee's do not yet
_SUSPECTS = 5
_STEADY = LEAST_HISTORY  # steps before a silence, of which nine in ten must have a sample
_BUSY = 0.05  # of the busiest component's requests; ratios of fewer are noisy
_SEVERE = math.log(6)  # a move of five times the usual spread
# These follow a component's load and its callees, so they are never its own doing.
_ECHOES = re.compile(r"client|network|(?<![a-z])(net|rx|tx)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Ranking:
    incident: Incident  # with no suspects if nothing moved for the worse
    scores: Mapping[str, Rank]
    unseen: Sequence[Unknown]  # components that could not be compared, so are not ruled out

    @property
    def is_faint(self) -> bool:
        """Whether even the largest move could be noise."""
        sizes = [move.size for each in self.scores.values() for move in each.moves]
        sizes += [size for each in self.scores.values() for size in each.shown.values()]
        return max(sizes, default=0) <= CLEAR


def rank_since(
    all_series: Sequence[Series],
    since: float,
    at: float,
    calls: Sequence[Call] = (),
    changes: Sequence[Change] = (),
    symptom: str = "",
    evidence: Evidence = NO_EVIDENCE,
) -> Ranking:
    """Rank the components by what happened between two times.

    `symptom` is a subject or a component. A metric that names no component counts as one.
    """
    volumes, watched = Volumes(all_series), dict[str, list[str]]()
    for series in all_series:
        watched.setdefault(_component(series), []).append(series.name)
    measured = [_move(series, volumes, since, at) for series in all_series]
    silent = _silences(all_series, since, at)
    moves = [*silent.values(), *(move for move in measured if move)]
    seen = {move.component for move in moves}
    system = System(at, Graph([*calls, *evidence.calls], evidence.blamed), changes, watched)
    step_s = max((step_of(series) for series in all_series), default=0)
    felt = next((series for series in all_series if series.name == symptom), None)
    own_changes = {name: system.change_before(name, [since], step_s) for name in seen}
    ranks = rank(
        [move for move in moves if move.subject == symptom or not _is_echo(move)],
        system.graph,
        weights=_weights(felt, moves),
        changes={name: change for name, change in own_changes.items() if change},
        symptom=_component(felt) if felt else symptom,
        waits=[move for move in moves if move.family == "latency" and _is_echo(move)],
        mechanisms=evidence.mechanisms,
        stores=stores_among((_component(series), series.metric) for series in all_series),
    )
    if felt and not felt.component:  # a lone metric cannot be its own cause
        ranks = [each for each in ranks if each.component != symptom] or ranks
    incident = _incident([each for each in ranks if each.score], system, seen, since, step_s)
    impact = next((move for move in moves if move.subject == symptom), None)
    if impact and impact.is_worse:
        incident = replace(incident, impact=f"{impact.component}: {described([impact])[0]}")
    why = f"it needs {LEAST_HISTORY} samples before {short_time(since, at)}, and some after"
    unseen = [Unknown(name, why, name) for name in watched if name not in seen]
    return Ranking(incident, {each.component: each for each in ranks}, unseen)


def _component(series: Series) -> str:
    return series.component or series.name


def _is_echo(move: Move) -> bool:
    name = move.metric.name.rpartition("/")[2]
    return move.family in ("latency", "resource") and bool(_ECHOES.search(name))


def _move(series: Series, volumes: Volumes, since: float, at: float) -> Move | None:
    step_s = step_of(series)
    after = just_before(since)
    if step_s >= _BUCKET_S and len(series.between(0, since - step_s)) >= LEAST_HISTORY:
        after = since - step_s
    history, window = series.between(0, after).values, series.between(after, at)
    values = window.values
    if volume := volumes.behind(series):
        values = values[~np.isin(window.times, volume[0][volume[1] == 0])]
    if len(history) < LEAST_HISTORY or not len(values):
        return None
    if len(values) == 1 and at - since >= 2 * step_s:  # one sample among gaps may be a stray
        return None
    low, usual, high = np.percentile(history, (5, 50, 95)).tolist()
    levels = {"high": _held(values), "low": -_held(-values)}
    seen = Anomaly(series.name, component=_component(series), metric=series.metric, start=since)
    requests = volumes.mean(series, after + 1e-3, at)
    candidates = (
        Move(replace(seen, value=levels[side], low=low, median=usual, high=high), requests)
        for side in bad_sides(series.metric)
    )
    return max(candidates, key=lambda move: move.size)


def _silences(all_series: Sequence[Series], since: float, at: float) -> dict[str, Move]:
    """Return the components that reported steadily, then stopped while others went on."""
    own: dict[str, list[Series]] = {}
    for series in all_series:
        if series.component and len(series):
            own.setdefault(series.component, []).append(series)
    lasts = {name: max(float(s.times[-1]) for s in its) for name, its in own.items()}
    newest, found = max(lasts.values(), default=since), {}
    for name, last in lasts.items():
        # A ratio or a latency also stops when no requests arrive.
        for series in (s for s in own[name] if family_of(s.metric) not in ("errors", "latency")):
            step_s = step_of(series)
            steady = len(series.between(last - _STEADY * step_s, last)) >= 0.9 * _STEADY
            # Half of the trouble, so that a source which merely lags is not taken for dead.
            gone = newest - last > max(2 * step_s, (newest - since) / 2)
            if steady and gone and last >= since - 3 * step_s:
                found[name] = silence(series.between(0, last), at)
    return found


def _held(values: Floats) -> float:
    """Return the highest level that lasted two samples, or about an eighth of a long window."""
    width = min(len(values), max(2, len(values) // 8))
    runs = sliding_window_view(values, width)[:: max(1, width // 4)]
    return float(np.quantile(runs, 0.5, axis=1, method="lower").max())


def _weights(symptom: Series | None, moves: Sequence[Move]) -> dict[Family, float]:
    """Return each family's weight, so that trouble like the symptom counts most.

    Traffic counts only if it collapsed by itself: a slow or failing service also serves fewer
    requests, and so does all that is around it.
    """
    match symptom and family_of(symptom.metric):
        case "latency":
            return {"errors": 0.5}
        case "errors":
            return {"latency": 0.5}
        case "traffic":
            return {"traffic": 1}
    traffic = [move for move in moves if move.family == "traffic"]
    collapsed = sum(move.level for move in traffic) < sum(move.edge for move in traffic) / 2
    least = _BUSY * max((move.requests or 0 for move in moves), default=0)
    explained = any(
        move.family != "traffic" and move.size > _SEVERE and (move.requests or least) >= least
        for move in moves
    )
    return {"traffic": 2, "errors": 0.5, "latency": 0.5} if collapsed and not explained else {}


def _incident(
    ranks: Sequence[Rank], system: System, seen: set[str], since: float, step_s: float
) -> Incident:
    alone = all(each.score < NOTICEABLE for each in ranks[1:])
    likely = has_clear_winner(ranks) and ranks[0].score >= (_LIKELY_ALONE if alone else _LIKELY)
    likely = likely and system.at - since >= _SPREADS_S
    likely = likely and (ranks[0].is_down or not waits_for_the_unknown(ranks))
    moved = {r.component for r in ranks if any(move.size > CLEAR for move in r.moves)}
    cleared = seen - moved
    shown = ranks[: LISTED if likely else _SUSPECTS]
    affected = {
        r.component for r in ranks if any(m.size > CLEAR for m in r.moves if m.family in FELT)
    }
    suspects = system.suspects(ranks, len(shown), likely, affected, cleared)
    rivals = [
        RuledOut(each.component, passed_on(listed(each.explained_by)))
        for each in ranks[len(shown) :]
        if each.explained_by
    ]
    if likely:
        rivals += system.normal_callees(ranks[0].component, cleared - {r.component for r in shown})
    rivals += system.harmless_changes({each.component for each in shown}, since, step_s)
    return Incident(
        suspects[0].subjects if suspects else (),
        "shift",
        "medium",
        since,
        f"Trouble since {short_time(since, system.at)}",
        components=tuple(each.component for each in ranks if each.own >= NOTICEABLE),
        suspects=tuple(suspects),
        confidence="likely" if likely else "unproven",
        ruled_out=merged(rivals),
        next_check="" if likely or not ranks else system.next_check(ranks, since, "--calls FILE"),
    )
