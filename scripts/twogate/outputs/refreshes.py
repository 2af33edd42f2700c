"""What a refresh did, for a person and as JSON."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from twogate.analysis.moves import Refreshed
from twogate.outputs.commands import suggested
from twogate.text import code_span
from twogate.text import escape_markdown as plain

_ORDER = ("held", "waiting", "dropped", "moved", "learned", "unchanged")
_ROWS_SHOWN = 30


def as_markdown(result: Refreshed) -> str:
    moves = sorted(result.moves, key=lambda move: _ORDER.index(move.change))
    counts = [f"{count} {change}" for change, count in Counter(m.change for m in moves).items()]
    counts += [f"{len(result.missing)} without data"] if result.missing else []
    rows = [
        f"- {plain(gap.subject)}: {plain(gap.why.rstrip('.'))}; any old baseline is kept"
        for gap in result.missing
    ]
    for move in moves:
        row = f"- {plain(move.subject)}: {move.change}, {plain(move.detail)}"
        if move.change == "held":
            command = suggested("accept", result.name, move.subject)
            row += f". If it is intended: {code_span(command)}"
        rows += [row] if move.detail else []
    more = [f"- and {len(rows) - _ROWS_SHOWN} more"] if len(rows) > _ROWS_SHOWN else []
    head = f"{plain(result.name)}: {', '.join(counts) or 'too few runs to learn from yet'}"
    return "\n".join([head, *rows[:_ROWS_SHOWN], *more]) + "\n"


def as_json(result: Refreshed) -> dict[str, Any]:
    return {
        "healthcheck": result.name,
        "metrics": [asdict(move) for move in result.moves],
        "unknown": [{"subject": gap.subject, "why": gap.why} for gap in result.missing],
        "notes": result.notes,
    }
