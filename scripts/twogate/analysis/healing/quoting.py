"""Markdown code that nothing inside it can end."""

import re


def code_span(text: str) -> str:
    """For one line."""
    marks = _marks(text, 1)
    pad = " " if "`" in text or text != text.strip() else ""
    return f"{marks}{pad}{text}{pad}{marks}"


def code_block(text: str, language: str = "text") -> str:
    marks = _marks(text, 3)
    return f"{marks}{language}\n{text.rstrip()}\n{marks}"


def _marks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
