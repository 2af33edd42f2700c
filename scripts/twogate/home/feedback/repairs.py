"""`memory/repairs/history.json`: every attempt at a repair, and what became of it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from twogate.base.times import iso, time_or_none
from twogate.base.writing import Writer
from twogate.home.stored_json import damaged, dump_rows, parse_rows, read_rows, typed_row

_TIMES = ("at", "ended_at")
OUTCOMES = (
    "open",  # a pull request awaits review
    "branch",  # a branch awaits review, with no pull request
    "merged",
    "closed",  # turned down by a person
    "refused",  # the patch failed its checks, or the model gave none
    "operator",  # only the operator can fix it
    "wontfix",
    "dossier",  # the cause is unknown
)


@dataclass(frozen=True)
class Repair:
    issue: str
    skills: tuple[str, ...]
    category: str
    at: float
    outcome: str
    summary: str = ""  # what the patch does, or why there is none
    files: tuple[str, ...] = ()
    base: str = ""  # the branch that the patch is to be merged into
    branch: str = ""
    commit: str = ""
    remote: str = ""  # set once the branch has been pushed
    digest: str = ""  # of the patch, so that one turned down is not offered again
    url: str = ""
    number: int = 0  # of the pull request
    ended_at: float | None = None  # when it was merged or closed
    relapse: str = ""  # the issue that showed that it did not hold
    proof: str = ""  # what running it showed: untested, ran or improved
    reverts: str = ""  # for a revert, the issue whose repair it takes back

    @property
    def awaits_review(self) -> bool:
        return self.outcome in ("open", "branch")

    @property
    def was_offered(self) -> bool:
        return bool(self.branch)

    @property
    def is_attempt(self) -> bool:
        """Whether it was a try at a patch, and so counts towards the limits."""
        return (self.was_offered or self.outcome == "refused") and not self.reverts

    @property
    def place(self) -> str:
        return self.url or self.branch

    @property
    def merged_at(self) -> float | None:
        """When it was merged. None for a revert too, since that fixes nothing."""
        return self.ended_at if self.outcome == "merged" and not self.reverts else None


def restarts(repairs: Iterable[Repair], at: float) -> dict[str, float]:
    """For each skill, its latest merge up to `at`: failures before then no longer count."""
    merges = sorted(
        (repair.merged_at, skill)
        for repair in repairs
        if repair.merged_at is not None and repair.merged_at <= at
        for skill in repair.skills
    )
    return {skill: merged_at for merged_at, skill in merges}


def repairs_folder(memory: Path) -> Path:
    return memory / "repairs"


def read_repairs(memory: Path) -> list[Repair]:
    """Every attempt, oldest first."""
    path = _path(memory)
    return [_repair(row, path) for row in read_rows(path, "repairs", dict[str, Any])]


def save_repair(memory: Path, repair: Repair, writer: Writer) -> None:
    """Add an attempt, or bring the record of the same attempt up to date."""
    path = _path(memory)
    new = asdict(repair)
    new |= {key: iso(new[key]) for key in _TIMES if new[key] is not None}

    def edit(text: str) -> str:
        rows = parse_rows(text, path, "repairs", dict[str, Any])
        for row in reversed(rows):
            if all(row.get(key) == new[key] for key in ("issue", "at", "branch")):
                row.update(new)
                return dump_rows("repairs", rows)
        return dump_rows("repairs", [*rows, new])

    writer.update(path, edit)


def _path(memory: Path) -> Path:
    return repairs_folder(memory) / "history.json"


def _repair(row: dict[str, Any], path: Path) -> Repair:
    times = {key: time_or_none(row[key]) or row[key] for key in _TIMES if row.get(key)}
    repair = typed_row({k: v for k, v in row.items() if v is not None} | times, path, Repair)
    if repair.outcome not in OUTCOMES:
        raise damaged(path, f"the outcome of {repair.issue} is not one of {', '.join(OUTCOMES)}")
    return repair
