"""Value cells: decimal marks, units such as `950 ms`, and the ways of writing "no value"."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Context, Decimal

from twogate.base.errors import InputError
from twogate.base.text import mask_tokens, one_line

DECIMAL_MARKS = (".", ",")

GAPS = ("", "null", "NULL", "None", "NA", "N/A", "n/a", "-")  # the commonest that `_GAP` takes

_GAP = re.compile(
    r"n/?a|n\.a\.|null|none|nil|undefined|no data|<na>|<nil>|\\n|-{0,3}|[–—−]|#n/a|#nv",
    re.IGNORECASE,
)
_NOT_FINITE = re.compile(r"[-+]?(?:nan|inf|infinity|∞)|#[\w/]{1,12}[!?]", re.IGNORECASE)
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

_TIMES = {
    "ns": "1e-6", "μs": "1e-3", "us": "1e-3", "ms": "1", "milliseconds": "1", "millis": "1",
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "1e3"),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), "6e4"),
    **dict.fromkeys(("h", "hr", "hour", "hours"), "36e5"),
    **dict.fromkeys(("d", "day", "days"), "864e5"),
    **dict.fromkeys(("week", "weeks"), "6048e5"),
}  # fmt: skip
_PREFIXES = {
    "": 1,
    "k": 1000,
    **{prefix: 1000**power for power, prefix in enumerate("KMGTP", 1)},
    **{prefix + "i": 1024**power for power, prefix in enumerate("KMGTP", 1)},
}
_PREFIXED = {"B": "B", "B/s": "B/s", "Bps": "B/s", "b/s": "b/s", "bps": "b/s", "bit/s": "b/s"}
_PREFIXED |= {"b": "b", "W": "W", "Hz": "Hz"}
_MULTIPLES = {"k": 10**3, "K": 10**3, "M": 10**6, "Mil": 10**6, "Bil": 10**9, "Tri": 10**12}
# Each unit's base, and how many of the base it is.
_SCALES: dict[str, tuple[str, Decimal]] = {
    **{unit: ("ms", Decimal(size)) for unit, size in _TIMES.items()},
    **{
        prefix + unit: (base, Decimal(size))
        for unit, base in _PREFIXED.items()
        for prefix, size in _PREFIXES.items()
    },
    "bytes": ("B", Decimal(1)),
    "percent": ("%", Decimal(1)),
    "pct": ("%", Decimal(1)),
}
_UNSCALED = re.compile(
    r"[%$€£¥]|°[CF]|V|A|[rqt]ps|ops|iops|rpm|cores?|req|reqs|requests?|errors?|count"
    r"|[a-z]{0,12}/(?:s|sec|m|min|h)"
)
_MULTIPLE = re.compile(rf"([$€£¥]?)({'|'.join(_MULTIPLES)})(?: (.+))?")
_IN_NAME = re.compile(r"[(\[]([^()\[\]]{1,12})[)\]]$|[_ .-]([A-Za-z%]{1,12})$")
_LOWER_CASE_SIZES = {unit.lower(): unit for unit in ("kB", "MB", "GB", "TB", "KiB", "MiB", "GiB")}
_EXACT = Context(prec=40, traps=[])


class BadCell(Exception):
    def __init__(self, cell: str, problem: str, remedy: str) -> None:
        super().__init__(f"{quoted(cell)} {problem}")
        self.remedy = remedy

    def at(self, where: str) -> InputError:
        return InputError(str(self), self.remedy, where)


class Ambiguous(BadCell):
    """A cell with two readings. A setting decides, or else another cell of the same file."""

    def __init__(self, cell: str, problem: str, setting: str, choices: tuple[str, str]) -> None:
        remedy = (
            f'In the healthcheck\'s [source], set {setting} = "{choices[0]}" or "{choices[1]}".'
        )
        super().__init__(cell, problem, remedy)
        self.setting = setting


class Unsettled(Exception):
    """Ends a reading, so that the file can be searched for a cell that decides `setting`."""

    def __init__(self, setting: str, refusal: InputError) -> None:
        super().__init__(setting)
        self.setting, self.refusal = setting, refusal


def located(error: BadCell, where: str) -> Exception:
    if isinstance(error, Ambiguous):
        return Unsettled(error.setting, error.at(where))
    return error.at(where)


def quoted(cell: str) -> str:
    return f"'{one_line(mask_tokens(cell[:400]), 60)}'"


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
        """The number as Python writes it, and its unit.

        It is "nan" for a gap, and "inf" for a sample that is not finite.
        """
        if (plain := _PLAIN.fullmatch(cell)) and (not plain[1] or self.mark == "."):
            return cell, ""
        if is_blank(cell):
            return "nan" if _GAP.fullmatch(cell.strip()) else "inf", ""
        amount = _amount(cell)
        marks = _marks_that_fit(amount["digits"]) if amount else []
        if not amount or not marks:
            raise BadCell(cell, "is not a number", "Fix the cell, or leave it empty.")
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
    return bool(_GAP.fullmatch(cell.strip()) or _NOT_FINITE.fullmatch(cell.strip()))


def is_number(cell: str) -> bool:
    """Whether it is a number in either convention, with or without a word after it."""
    amount = _amount(cell)
    return bool(amount and _marks_that_fit(amount["digits"]))


def is_value(cell: str) -> bool:
    """Whether it is a number, bare or with a known unit; not `503 Service Unavailable`."""
    return is_number(cell) and (not (unit := unit_shown(cell)) or is_unit(unit))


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


def is_unit(text: str) -> bool:
    return _scale(text) is not None


def unit_in_name(name: str) -> str:
    """The unit that ends a name, as `ms` does `p99_ms` and `p99 (ms)`; else ""."""
    found = _IN_NAME.search(name)
    if not found:
        return ""
    word = found[1] or found[2].lower()
    if found[2] and re.search(r"(?i)(?<![a-z])per.$", name[: found.start(2)]):
        return ""  # requests_per_second is no duration
    word = _LOWER_CASE_SIZES.get(word, word)
    if word in ("percent", "pct", "%"):
        return "%"
    # Bare at the end of a name, these more often mean something else: latency_min, disk_b.
    doubtful = not found[1] and word in ("min", "b", "d", "h", "us", "day", "hour", "week")
    return word if word in _SCALES and not doubtful else ""


class Scale:
    """Brings one series' cells to one unit: the declared one, the one in its name, or the base.

    The unit never depends on which cells the file holds today, or a band learned last week
    would be on another scale.
    """

    def __init__(self, name: str, declared: str) -> None:
        self._declared = unicodedata.normalize("NFKC", declared)
        self._wishes = [unit for unit in (self._declared, unit_in_name(name)) if unit]
        self._base, self._size = "", Decimal(1)
        self.unit = ""  # of the values; "" until a cell has had one
        self.first_unit = ""  # as the first cell wrote it
        self.by_default = False  # whether cells were converted to a unit that nobody chose

    @property
    def suggested(self) -> str:
        """The unit for a new healthcheck to declare."""
        return self.unit if self.unit in self._wishes else self.first_unit

    def value(self, number: str, unit: str, cell: str) -> float:
        scale = _scale(unit) or ((unit, Decimal(1)) if unit == self._declared else None)
        if scale is None:
            remedy = "Fix the cell; or, if that is its unit, set unit in its [[metric]]."
            raise BadCell(cell, "is not a number with a known unit", remedy)
        base, size = scale
        if base and not self._base:
            self._choose(base)
            self.first_unit = unit if unit in _SCALES else base
        if base and base != self._base:
            problem = f"cannot be compared with the earlier values in {self.first_unit}"
            raise BadCell(cell, problem, "Export one kind of unit for each metric.")
        if base and self.unit not in self._wishes and unit in _SCALES and size != 1:
            self.by_default = True
        in_base = _EXACT.multiply(Decimal(number), size)
        return float(_EXACT.divide(in_base, self._size) if base else in_base)

    def _choose(self, base: str) -> None:
        self._base = self.unit = base
        for wish in self._wishes:
            if (scale := _scale(wish)) and scale[0] == base:
                self.unit, self._size = wish, scale[1]
                return


def _scale(unit: str) -> tuple[str, Decimal] | None:
    if unit in _SCALES:
        return _SCALES[unit]
    if _UNSCALED.fullmatch(unit):
        return unit, Decimal(1)
    if (found := _MULTIPLE.fullmatch(unit)) and (not found[3] or _UNSCALED.fullmatch(found[3])):
        return found[1] or found[3] or "", Decimal(_MULTIPLES[found[2]])
    return None
