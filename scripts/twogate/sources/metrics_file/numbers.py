"""Value cells: decimal marks, thousands marks, and the ways of writing "no value"."""

import math
import re
import unicodedata
from dataclasses import dataclass

from twogate.sources.metrics_file.cells import Ambiguous, BadCell

DECIMAL_MARKS = (".", ",")

_NO_VALUE = re.compile(
    r"[-+]?(?:nan|inf|infinity|∞)|n/?a|n\.a\.|null|none|nil|undefined|no data|<na>|<nil>|\\n"
    r"|-{0,3}|[–—−]|#n/a|#[\w/]{1,12}[!?]|#nv",
    re.IGNORECASE,
)
_AMOUNT = re.compile(
    r"(?P<sign>[-+]?)(?P<currency>[$€£¥]?) ?(?P<digits>[.,]?[0-9](?:[0-9.,'’ ]*[0-9])?[.,]?)"
    r"(?P<exponent>[eE][-+]?[0-9]{1,3})? ?(?P<unit>[^\s0-9.,:;+-].*)?"
)
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
# Groups of three, or of two as in India, before an optional fraction.
_WRITTEN_WITH = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}([{other}'’ ])(?:[0-9]{{2,3}}\1)*[0-9]{{3}})"
        rf"(?:[{mark}][0-9]*)?"
    )
    for mark, other in (".,", ",.")
}
_LONGEST = 400  # the largest float, written out in full, has 309 digits


@dataclass(frozen=True)
class Numbers:
    """How one file writes numbers. `decimal` is "" until a setting or a cell has shown it."""

    decimal: str = ""
    point_by_default: bool = True  # as in comma-separated files, where 1.234 is in no doubt

    @property
    def mark(self) -> str:
        """The decimal mark that needs no second look; "" if any mark does."""
        return self.decimal or ("." if self.point_by_default else "")

    def read(self, cell: str) -> tuple[str, str]:
        """The number as Python writes it, which is "nan" for no value, and its unit."""
        if (plain := _PLAIN.fullmatch(cell)) and (not plain[1] or self.mark == "."):
            return cell, ""
        if is_blank(cell):
            return str(math.nan), ""
        amount = _amount(cell)
        marks = _marks_that_fit(amount["digits"]) if amount else []
        if not amount or not marks:
            raise BadCell(cell, "is not a number", "Mend the cell, or leave it empty.")
        digits = amount["digits"]
        if not self.decimal and ("," in digits or ("." in digits and self.mark not in marks)):
            problem = "could have a decimal mark or a thousands mark"
            raise Ambiguous(cell, problem, "decimal", DECIMAL_MARKS)
        mark = self.decimal or "."
        if mark not in marks:
            problem = f"is not a number in a file whose decimal mark is '{mark}'"
            raise BadCell(cell, problem, "Write all numbers alike, or set decimal in [source].")
        bare = re.sub(f"[^0-9{mark}]", "", digits).replace(",", ".")
        unit = amount["currency"] + (amount["unit"] or "")
        return amount["sign"] + bare + (amount["exponent"] or ""), unit


def is_blank(cell: str) -> bool:
    return bool(_NO_VALUE.fullmatch(cell.strip()))


def is_number(cell: str) -> bool:
    """Whether it is a number in either convention, with or without a word after it."""
    amount = _amount(cell)
    return bool(amount and _marks_that_fit(amount["digits"]))


def unit_shown(cell: str) -> str:
    amount = _amount(cell)
    return (amount["unit"] or "") if amount else ""


def reads_either_way(cell: str) -> bool:
    return bool(_EITHER_WAY.fullmatch(cell.strip()))


def decimal_shown(cell: str) -> str:
    """The decimal mark that this cell proves, as 12,5 and 1,234,567 do; else ""."""
    amount = _amount(cell)
    marks = _marks_that_fit(amount["digits"]) if amount else []
    return marks[0] if len(marks) == 1 else ""


def _amount(cell: str) -> re.Match[str] | None:
    if len(cell) > _LONGEST:
        return None
    return _AMOUNT.fullmatch(unicodedata.normalize("NFKC", cell).replace("−", "-").strip())


def _marks_that_fit(digits: str) -> list[str]:
    return [mark for mark in DECIMAL_MARKS if _WRITTEN_WITH[mark].fullmatch(digits)]
