"""What the tables of `analytics` and `review` share."""

from collections.abc import Sequence

from twogate.base.tables import table

SIGN_TITLES = {"interrupted": "Interrupted", "refused_calls": "Refused", "run_again": "Run again"}


def filled_table(head: Sequence[str], rows: Sequence[Sequence[str]], blank: str) -> list[str]:
    """The lines of a table, without the columns in which every cell is `blank`."""
    kept = [place for place in range(len(head)) if any(row[place] != blank for row in rows)]
    cells = ([row[place] for place in kept] for row in rows)
    return table([head[place] for place in kept], cells) if kept else []
