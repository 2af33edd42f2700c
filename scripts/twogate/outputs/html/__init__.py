"""One self-contained page: no script, and nothing fetched."""

from twogate.outputs.html.page import render_page

__all__ = ["render_page"]
