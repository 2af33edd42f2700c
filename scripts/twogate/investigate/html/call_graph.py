"""A small call graph as inline SVG: callers above their callees, with the trouble marked."""

import html
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import mean
from typing import TypeAlias

from twogate.base.text import one_line
from twogate.model.changes import Call

_MOST_COMPONENTS = 14
_BOX_HEIGHT, _ROW_HEIGHT, _GAP = 24, 52, 10  # pixels

# A component, or the place at which a call passes through a row.
_Slot: TypeAlias = str | tuple[Call, int]


def call_graph_svg(calls: Sequence[Call], states: Mapping[str, str]) -> str:
    """Draw the calls. `states` gives the class of each component in trouble, the worst first.

    Empty if none of those is in a call. A large graph is cut down to them and their neighbours.
    """
    calls = _around(sorted({call for call in calls if call[0] != call[1]}), list(states))
    if not any(name in states for call in calls for name in call):
        return ""
    depths = _depths(calls)
    routes = {call: _route(call, depths) for call in calls}
    places, width = _places(list(routes.values()), depths)
    height = max(depths.values()) * _ROW_HEIGHT + _BOX_HEIGHT + 4
    parts = [
        _arrow([places[slot] for slot in route], hurt=all(name in states for name in call))
        for call, route in routes.items()
    ]
    parts += [_box(name, *places[name], states.get(name, "")) for name in depths]
    size = f'width="{width:.0f}" height="{height}" viewBox="0 -2 {width:.0f} {height}"'
    return f'<svg class="calls" role="img" aria-label="Calls" {size}>{"".join(parts)}</svg>'


def _around(calls: list[Call], troubled: list[str]) -> list[Call]:
    names = dict.fromkeys(name for call in calls for name in call)
    if len(names) <= _MOST_COMPONENTS:
        return calls
    core = [name for name in troubled if name in names][: _MOST_COMPONENTS // 2]
    near = [other for name in core for call in calls if name in call for other in call]
    kept = set(list(dict.fromkeys([*core, *near]))[:_MOST_COMPONENTS])
    return [call for call in calls if kept.issuperset(call)]


def _depths(calls: Sequence[Call]) -> dict[str, int]:
    """Each component's row: below all its callers, but for a call that closes a cycle."""
    callers: dict[str, list[str]] = {name: [] for call in calls for name in call}
    for caller, callee in calls:
        callers[callee].append(caller)
    depths: dict[str, int] = {}
    while waiting := [name for name in callers if name not in depths]:
        name = min(waiting, key=lambda name: sum(c not in depths for c in callers[name]))
        depths[name] = 1 + max((depths[c] for c in callers[name] if c in depths), default=-1)
    return depths


def _route(call: Call, depths: Mapping[str, int]) -> list[_Slot]:
    first, last = depths[call[0]], depths[call[1]]
    step = 1 if last > first else -1
    return [call[0], *((call, row) for row in range(first + step, last, step)), call[1]]


def _places(
    routes: Sequence[Sequence[_Slot]], depths: Mapping[str, int]
) -> tuple[dict[_Slot, tuple[float, float]], float]:
    """The centre of each slot, and the width of all. A row is ordered by what stands above it."""
    rows: dict[int, list[_Slot]] = defaultdict(list)
    linked: dict[_Slot, list[_Slot]] = defaultdict(list)
    for one, other in (pair for route in routes for pair in pairwise(route)):
        linked[one].append(other)
        linked[other].append(one)
    for slot in linked:
        rows[depths[slot] if isinstance(slot, str) else slot[1]].append(slot)
    width = max(sum(_width(slot) + _GAP for slot in row) for row in rows.values())
    places: dict[_Slot, tuple[float, float]] = {}
    for depth, row in sorted(rows.items()):
        above = {slot: [places[s][0] for s in linked[slot] if s in places] for slot in row}
        left = (width - sum(_width(slot) + _GAP for slot in row)) / 2
        for slot in sorted(row, key=lambda slot: mean(above[slot] or [width])):
            places[slot] = left + (_width(slot) + _GAP) / 2, depth * _ROW_HEIGHT + _BOX_HEIGHT / 2
            left += _width(slot) + _GAP
    return places, width


def _width(slot: _Slot) -> float:
    return 7 * len(_label(slot)) + 18 if isinstance(slot, str) else 8


def _label(name: str) -> str:
    return one_line(name, 18)


def _arrow(points: Sequence[tuple[float, float]], hurt: bool) -> str:
    down = 1 if points[-1][1] > points[0][1] else -1
    edge = down * _BOX_HEIGHT / 2
    path = f"M{points[0][0]:.0f} {points[0][1]:.0f}"
    for (x0, y0), (x1, y1) in pairwise(points):
        middle = (y0 + y1) / 2
        path += f"V{y0 + edge:.0f}C{x0:.0f} {middle:.0f} {x1:.0f} {middle - 4 * down:.0f} "
        path += f"{x1:.0f} {y1 - edge - 4 * down:.0f}"
    x, y = points[-1][0], points[-1][1] - edge
    head = f"{x:.0f},{y:.0f} {x - 4:.0f},{y - 6 * down:.0f} {x + 4:.0f},{y - 6 * down:.0f}"
    return f'<path class="{"hurt" if hurt else ""}" d="{path}"/><polygon points="{head}"/>'


def _box(name: str, x: float, y: float, state: str) -> str:
    corner = f'x="{x - _width(name) / 2:.0f}" y="{y - _BOX_HEIGHT / 2:.0f}"'
    box = f'<rect {corner} width="{_width(name):.0f}" height="{_BOX_HEIGHT}" rx="6"/>'
    text = f'<text x="{x:.0f}" y="{y + 4:.0f}">{html.escape(_label(name))}</text>'
    return f'<g class="{state}">{box}{text}</g>'
