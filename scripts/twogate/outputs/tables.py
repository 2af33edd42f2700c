"""A Markdown table."""

from collections.abc import Iterable, Sequence

from twogate.text import escape_markdown


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Its lines, or none if there are no rows. Cells are plain text.

    Columns are padded, since most tables are read in a terminal. The last is left ragged: it is
    where the long text goes.
    """
    body = [[escape_markdown(cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(head, *body, strict=True)]
    widths[-1] = max(3, len(head[-1]))
    lines = [head, ["-" * width for width in widths], *body] if body else []
    return [f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines]
