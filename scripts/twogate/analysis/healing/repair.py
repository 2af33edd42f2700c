"""An attempt at a repair, and what follows from the attempts so far."""

from collections.abc import Iterable
from dataclasses import dataclass

OUTCOMES = (
    "open",  # a pull request awaits review
    "branch",  # a branch awaits review, with no pull request
    "merged",
    "closed",  # turned down by a person
    "refused",  # the patch failed its checks, or the model gave none
    "operator",  # only the operator can mend it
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
    url: str = ""
    number: int = 0  # of the pull request
    ended_at: float | None = None  # when it was merged or closed
    relapse: str = ""  # the issue that showed that it did not hold

    @property
    def awaits_review(self) -> bool:
        return self.outcome in ("open", "branch")

    @property
    def merged_at(self) -> float | None:
        return self.ended_at if self.outcome == "merged" else None


def restarts(repairs: Iterable[Repair], at: float) -> dict[str, float]:
    """For each skill, its latest merge up to `at`: failures before then no longer count."""
    merges = sorted(
        (repair.merged_at, skill)
        for repair in repairs
        if repair.merged_at is not None and repair.merged_at <= at
        for skill in repair.skills
    )
    return {skill: merged_at for merged_at, skill in merges}
