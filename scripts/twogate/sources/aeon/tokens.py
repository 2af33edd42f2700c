"""`memory/token-usage.csv`: a row for each success, with its date but not its time."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from twogate.errors import InputError
from twogate.model import Run, TokenUse
from twogate.system import limits
from twogate.system.reading import read_text, shown
from twogate.text import counted
from twogate.times import DAY, parse_time

TOKENS_FILE = "memory/token-usage.csv"
_COLUMNS = ("date", "skill", "input_tokens", "output_tokens")


def read_token_use(path: Path, runs: Iterable[Run], notes: list[str]) -> list[TokenUse]:
    """Each row has the time of its run where that is sure. No status rests on tokens, so a fault
    in the file is only a note."""
    successes, rows = defaultdict(list), defaultdict(list)
    for run in runs:
        if run.status == "success":
            successes[run.skill, run.ts // DAY].append(run.ts)
    try:
        for use in _rows(path, notes) if path.exists() else ():
            rows[use.skill, use.ts // DAY].append(use)
    except InputError as error:
        notes.append(f"Token use is left out. {error}")
    timed = []
    for (skill, day), uses in rows.items():
        times = sorted(successes[skill, day])
        if len(times) != len(uses):
            last = times[-1] if times else (day + 1) * DAY - 1
            times = [last - seconds for seconds in reversed(range(len(uses)))]
        # A model that reports no usage gives a row of zeros.
        timed += [
            replace(use, ts=ts)
            for use, ts in zip(uses, times, strict=True)
            if use.input_tokens or use.output_tokens
        ]
    return sorted(timed, key=lambda use: use.ts)


def _rows(path: Path, notes: list[str]) -> Iterator[TokenUse]:
    text, name = read_text(path, limits.LOG_FILE_BYTES), shown(path)
    lines = io.StringIO(text.lstrip("\r\n"), newline="")
    # A spreadsheet may have saved it with another separator.
    separator = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    rows = csv.DictReader(lines, delimiter=separator, skipinitialspace=True)
    faulty = []
    try:
        rows.fieldnames = [column.strip().lower() for column in rows.fieldnames or _COLUMNS]
        if not set(_COLUMNS) <= set(rows.fieldnames):
            remedy = f"Start the file with a header that has {','.join(_COLUMNS)}."
            raise InputError("this is not aeon's header", remedy, f"{name}:1")
        for row in rows:
            date, skill, *tokens = ((row[column] or "").strip() for column in _COLUMNS)
            try:
                counts = [abs(round(float(count))) for count in tokens]
                yield TokenUse(
                    skill, parse_time(date), counts[0], counts[1], row.get("model") or ""
                )
            except (ValueError, OverflowError):
                faulty += [rows.line_num] if date or skill else []
    except csv.Error as error:
        raise InputError(str(error), "Mend that row.", f"{name}:{rows.line_num}") from None
    if faulty:
        notes.append(f"{name}:{faulty[0]}: left out {counted(len(faulty), 'unreadable row')}")
