"""A Markdown table."""

from collections.abc import Iterable, Sequence

from twogate.text import escape_markdown

_WIDEST_PADDED_END = 20


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Its lines, or none if there are no rows. Cells are plain text.

    Columns are padded, since most tables are read in a terminal. The last is left ragged when it
    holds long text.
    """
    body = [[escape_markdown(cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(head, *body, strict=True)]
    if widths[-1] > _WIDEST_PADDED_END:
        widths[-1] = max(3, len(head[-1]))
    lines = [head, ["-" * width for width in widths], *body] if body else []
    return [f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines]
