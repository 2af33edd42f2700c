"""Finding the table in a file: its separator, its header, and which column holds what."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from twogate.base import limits
from twogate.base.errors import InputError, did_you_mean
from twogate.base.text import one_line
from twogate.sources.file.cells import is_blank, is_number, is_unit, is_value
from twogate.sources.file.dates import is_date, is_time
from twogate.sources.file.options import Options

COMMENT_MARKS = ("#", "//", "```")

_SEPARATORS = "\t;,|"
_SEP_LINE = re.compile(r'"?sep=([^\w\n"])"?[\s,;]*', re.IGNORECASE)
_ROWS_TRIED = 6

Row = Sequence[str]
Numbered = list[tuple[int, Row]]

_ENGLISH_TIMES = r"timestamp|time_?stamp|time|ts|t|date_?time|date|epoch|unix_?time|day"
_OTHER_TIMES = (
    r"zeit(?:stempel|punkt)?|datum|fecha(?:_y)?(?:_hora)?|hora|horodatage|heure|data(?:_ora)?|tijd"
    r"|czas|время|дата|时间(?:戳)?|日期|日時|時刻|시간"
)
_IN_ENGLISH = re.compile(rf"(?:{_ENGLISH_TIMES})(?:_(?:utc|gmt|s|ms|us|ns))?")
_TIME_NAME = re.compile(rf"{_IN_ENGLISH.pattern}|{_OTHER_TIMES}")
# In order of preference: `name` may be a host's when there is a `metric` too.
_METRIC_NAMES = ("metric", "metric_name", "metricname", "series", "field", "variable", "name")
_VALUE_NAMES = ("value", "val", "metric_value", "wert", "valeur", "valor", "valore", "waarde")
_DATE_WORDS = re.compile(r"date(?:_?(?:and|time|hour|minute))+")
_IDENTIFIER = re.compile(
    r"(?i:(?:.*[\W_])?(?:(?:p|u|gu|uu|item|host|user|server|event|job|run|device)?id|no\.|nr\.?)"
    r"|#|no|row|seq|idx|port|unnamed: 0)|.*[a-z](?:Id|ID)"
)
# Words in the name of a text column that says what was measured, and of one that says how it went
# or when. Only the first sort tells series apart.
_LABEL_NAME = re.compile(
    r"(?:label|host|instance|node|service|job|endpoint|route|region|env|environment|queue|sensor"
    r"|device|site)(?:_?name)?"
)
_NOT_A_LABEL = re.compile(
    r"status|state|result|outcome|success|^ok$|^up$|healthy|pass|fail|error|message|level|code"
    r"|note|comment|thread|version|day|week|month|shift"
)
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d.{0,20}")


@dataclass(frozen=True)
class Heading:
    separator: str
    header: Row
    line: int  # of the header
    first_row: int  # the line at which the data starts
    rows: list[Row]  # the first of them


def find_heading(lines: Sequence[str], name: str, time_column: str) -> Heading:
    """Find the separator, the header and the first row of data in a file's first `lines`."""

    def names_time(cell: str) -> bool:
        return folded(cell) == folded(time_column) if time_column else is_time_name(cell)

    declared = _SEP_LINE.fullmatch(lines[0])
    separators = declared[1] if declared else _SEPARATORS
    used = [each for each in separators if any(each in line for line in lines)]
    tables = [(separator, _split(lines, separator, name)) for separator in used]
    for separator, rows in tables:
        if (time := _time_column(rows)) is not None:
            start = next(i for i, (_, row) in enumerate(rows) if _is_sample(row, time))
            named = [i for i in range(start) if any(map(names_time, rows[i][1]))]
            return _heading(separator, rows, start, named)
    # No times were seen. If a header is there, reading on says what is wrong with them.
    for separator, rows in tables:
        for index, (_, row) in enumerate(rows):
            if any(map(names_time, row)):
                return _heading(separator, rows, index + 1, [index])
    remedy = (
        "Start with a header such as timestamp,p99_ms and rows such as 2026-03-16T12:00:00Z,212."
    )
    raise InputError("no table with a column of times starts here", remedy, f"{name}:1")


def _split(lines: Sequence[str], separator: str, name: str) -> Numbered:
    """The rows that have at least two cells, with the line at which each starts."""
    for number, line in enumerate(lines, 1):
        if line.count(separator) > limits.SERIES * (2 if '"' in line else 1):
            raise too_many_series(f"{name}:{number}")
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows: Numbered = []
    start = 1
    try:
        for row in reader:
            if len(row) > limits.SERIES:
                raise too_many_series(f"{name}:{start}")
            if len(row) > 1 and any(map(str.strip, row)) and not _SEP_LINE.match(lines[start - 1]):
                rows.append((start, row))
            start = reader.line_num + 1
    except csv.Error:
        pass  # another separator may fit; if none does, reading the rows names the line
    return rows


def _time_column(rows: Numbered) -> int | None:
    """Which column holds times, judged on the last rows at hand, which are past any titles."""
    tried = [row for _, row in rows[-_ROWS_TRIED:]]
    if tried and all(is_date(row[0]) for row in tried) and _is_sample(tried[0], 0):
        return 0  # the usual case, which spares a look at every cell of a very wide file
    for fits in (is_date, is_time):
        votes = Counter(
            index for row in tried for index in range(len(row)) if fits(row[index])
        ).most_common(1)
        if votes and votes[0][1] >= len(tried) // 2:
            time = votes[0][0]
            return time if any(_is_sample(row, time) for row in tried) else None
    return None


def _is_sample(row: Row, time: int) -> bool:
    """Whether a row has a time and a number, unlike a detail such as `Exported,2026-03-16`."""
    others = (cell for index, cell in enumerate(row) if index != time)
    return time < len(row) and is_time(row[time]) and any(map(is_number, others))


def _heading(separator: str, rows: Numbered, start: int, named: list[int]) -> Heading:
    # A first cell alone is a title, or a row that has lost its time and value.
    above = [i for i in range(start) if any(map(str.strip, rows[i][1][1:]))]
    above = [i for i in above if not rows[i][1][0].startswith(COMMENT_MARKS)]
    wordy = [i for i in above if not any(map(is_number, rows[i][1]))]
    wordy = [i for i in wordy if not _is_units(rows[i][1])] or wordy[-1:]
    # Of two rows that name a time, the wider is the header and the other a detail of the export.
    named = sorted(named, key=lambda index: len(_trimmed(rows[index][1])))
    candidates = named or wordy or [i for i in above if not any(map(is_time, rows[i][1]))][:1]
    if not candidates:
        line, first = rows[start]
        return Heading(separator, _made_up(first), line, line, [row for _, row in rows[start:]])
    line, header = rows[candidates[-1]]
    below = rows[candidates[-1] + 1 :]
    first_row = line + 1 + sum(cell.count("\n") for cell in header)
    if below and _is_units(below[0][1]):
        first_row, below = below[0][0] + 1, below[1:]
    data = [row for _, row in below if row != header and not row[0].startswith(COMMENT_MARKS)]
    samples = [row for row in data if any(map(is_time, row))]
    return Heading(separator, _trimmed(header), line, first_row, samples or data)


def _is_units(row: Row) -> bool:
    if any(is_number(cell) or is_date(cell) for cell in row):
        return False
    words = [cell.strip() for cell in row if not is_blank(cell)]
    if not row[0].strip():  # a time has no unit, so even unknown ones show by this gap
        return True
    return any(is_unit(word) or word[0] in "([" or word.upper() == "UTC" for word in words)


def _trimmed(header: Row) -> Row:
    last = max((index for index, cell in enumerate(header) if cell.strip()), default=0)
    return header[: last + 1]


def _made_up(first: Row) -> Row:
    """Names for a file with no header."""
    if len(first) == 2:
        return ("timestamp", "value") if is_time(first[0]) else ("value", "timestamp")
    if len(first) == 3 and is_time(first[0]) and not (is_number(first[1]) or is_blank(first[1])):
        return "timestamp", "metric", "value"
    return [f"column_{index}" for index in range(1, len(first) + 1)]


@dataclass(frozen=True)
class Columns:
    """What each column holds, by position. A long file has a `metric` and one of `values`."""

    names: tuple[str, ...]
    time: tuple[int, ...]  # two when the date and the time of day are apart
    values: tuple[int, ...]
    metric: int | None = None
    labels: tuple[int, ...] = ()
    spare: tuple[int, ...] = ()  # filled with text, so perhaps labels
    likely: tuple[int, ...] = ()  # labels even if no times collide
    unread: tuple[int, ...] = ()  # text that looks like numbers with an unknown unit

    @property
    def keys(self) -> tuple[int, ...]:
        """The columns that tell one series from another."""
        return self.labels if self.metric is None else (self.metric, *self.labels)


def folded(name: str) -> str:
    """A name reduced so that `P99 (ms)` and `p99_ms` are the same column."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]+", "_", plain).strip("_") or plain


def is_time_name(name: str) -> bool:
    """Whether it is a time column's name, apart from a remark in brackets such as a zone."""
    bare = folded(name.partition(" (")[0])
    return bool(
        _TIME_NAME.fullmatch(folded(name))
        or _TIME_NAME.fullmatch(bare)
        or _DATE_WORDS.fullmatch(bare)
    )


def arrange(
    header: Row, rows: Sequence[Row], options: Options, units: Mapping[str, str], where: str
) -> Columns:
    """Decide what each column holds. `units` has each wanted metric's folded name and unit."""
    if len(header) > limits.SERIES:
        raise too_many_series(where)
    names = tuple(one_line(name) for name in header)
    cells = [
        [row[index].strip() for row in rows if index < len(row)] for index in range(len(names))
    ]
    time = _time_columns(names, cells, options, where)
    labels = tuple(_named(label, names, where) for label in options.labels or ())
    rest = [i for i, name in enumerate(names) if name and i not in time and i not in labels]
    several = rest if len(rest) > 1 else []
    texts = [i for i in several if _is_text(cells[i], bool(units.get(folded(names[i]))))]
    ids = [i for i in several if _IDENTIFIER.fullmatch(names[i]) and folded(names[i]) not in units]
    numbers = sorted(set(rest) - {*texts, *ids})
    spare = [i for i in texts if all(cells[i]) and not is_date(cells[i][0])]
    long = _long_pair(names, time[0], rest, numbers, spare, options, where)
    spare = [i for i in spare if i not in (long or ())]
    likely = _likely_labels(names, cells, [i for i in texts if i not in (long or ())], ids)
    spare = spare or [i for i in ids if 1 < len(set(cells[i])) < len(cells[i])]
    if long:
        return Columns(names, time, long[1:], long[0], labels, tuple(spare), likely)
    unread = tuple(i for i in texts if all(map(is_number, filter(None, cells[i]))) and i not in ids)
    names = tuple(name.lower() if name.lower() == "value" else name for name in names)
    return Columns(names, time, tuple(numbers), None, labels, tuple(spare), likely, unread)


def _likely_labels(
    names: Row, cells: list[list[str]], texts: list[int], ids: list[int]
) -> tuple[int, ...]:
    """Columns with a label's name, and others in which a few values take turns.

    One that only repeats what a label or an identifier says, as a URL beside a label, is left out.
    """
    named = [i for i in texts if _LABEL_NAME.fullmatch(folded(names[i]))]
    chosen = list(named)
    for index in (i for i in texts if all(cells[i]) and i not in named):
        column = cells[index]
        turns = sum(before != after for before, after in pairwise(column))
        take_turns = min(Counter(column).values()) >= 3 and turns >= len(column) / 4
        if take_turns and not _NOT_A_LABEL.search(folded(names[index])):
            known = [cells[i] for i in (*chosen, *ids) if len(set(cells[i])) < len(column) / 2]
            if all(len(set(zip(k, column, strict=False))) > len(set(k)) for k in known):
                chosen.append(index)
    return tuple(chosen)


def too_many_series(where: str) -> InputError:
    problem = f"there are more series than the limit of {limits.SERIES:,}"
    return InputError(problem, "Split the file, or list the metrics to watch.", where)


def _time_columns(
    names: Row, cells: list[list[str]], options: Options, where: str
) -> tuple[int, ...]:
    if options.time_column:
        time = _named(options.time_column, names, where)
    else:
        time = _likeliest_time(names, cells, where)
    if cells[time] and ":" not in cells[time][0] and is_date(cells[time][0]):
        for beside in (time + 1, time - 1):
            if 0 <= beside < len(names) and _TIME_OF_DAY.fullmatch("".join(cells[beside][:1])):
                return time, beside
    return (time,)


def _likeliest_time(names: Row, cells: list[list[str]], where: str) -> int:
    named = [index for index, name in enumerate(names) if is_time_name(name)]
    everywhere = range(len(names))
    # A large value can pass for an epoch time, so an unnamed one must come first, or be in order.
    for candidates, fits in ((named, is_time), (everywhere, is_date), (everywhere[:1], is_time)):
        for index in candidates:
            if any(map(fits, cells[index][:3])):
                return index
    epochs = (i for i in everywhere if all(map(is_time, cells[i])) and _is_in_order(cells[i]))
    if found := named or list(epochs):
        return found[0]
    remedy = "Name it 'timestamp', or set time_column in the healthcheck's [source]."
    raise InputError("no column holds times", remedy, where)


def _is_in_order(cells: list[str]) -> bool:
    return len(set(cells)) > 2 and sorted(cells) in (cells, cells[::-1])


def _is_text(cells: Row, any_unit: bool) -> bool:
    filled = False
    for cell in cells:
        if not is_blank(cell):
            if (is_number if any_unit else is_value)(cell):
                return False
            filled = True
    return filled


def _long_pair(
    names: Row,
    time: int,
    rest: list[int],
    numbers: list[int],
    spare: list[int],
    options: Options,
    where: str,
) -> tuple[int, int] | None:
    """The metric and value columns, if the file is long."""
    # JSON may nest the value, as in `data.value`, beside a plain `metric`.
    nested = [i for i in rest if names[i].endswith(".value")]
    by_name = {"value": nested[0]} if len(nested) == 1 else {}
    by_name |= {folded(names[index]): index for index in reversed(rest)}
    metric = next((by_name[name] for name in _METRIC_NAMES if name in by_name), None)
    value = next((by_name[name] for name in _VALUE_NAMES if name in by_name), None)
    value = None if metric is None and value in nested else value
    if options.value_column:
        value = _named(options.value_column, names, where)
    if options.metric_column:
        metric = _named(options.metric_column, names, where)
    elif value is None and metric in numbers:
        metric = None  # a wide file with a metric that is called "metric"
    unknown_words = len(rest) == 2 and not _IN_ENGLISH.fullmatch(folded(names[time]))
    if value is None and (metric is not None or unknown_words):
        others = [index for index in numbers if index != metric]
        value = others[0] if len(others) == 1 else None
    if metric is None and value is not None and len(rest) == 2 and spare and spare[0] < value:
        metric = spare[0]
    if metric is not None and value is not None:
        return metric, value
    if options.metric_column or options.value_column:
        remedy = "Set both metric_column and value_column in the healthcheck's [source]."
        raise InputError("the metric and value columns cannot be told", remedy, where)
    return None


def _named(name: str, names: Row, where: str) -> int:
    for index, candidate in enumerate(names):
        if folded(candidate) == folded(name):
            return index
    raise InputError(f"there is no column '{name}'", did_you_mean(name, names), where)
