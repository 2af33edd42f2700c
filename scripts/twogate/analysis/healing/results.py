"""What `score`, `evals` and `repair` did. All text is plain."""

from dataclasses import dataclass

from twogate.model import Score


@dataclass(frozen=True)
class Scoring:
    skill: str
    outcome: str  # scored, unscored, skipped, waiting or error
    score: Score | None = None
    why: str = ""  # there is no score
    note: str = ""
    unreachable: bool = False


@dataclass(frozen=True)
class Evaluation:
    skill: str
    name: str
    outcome: str  # passed, failed, undecided or error
    detail: str
    unreachable: bool = False


@dataclass(frozen=True)
class Step:
    """What was done about one issue."""

    issue: str
    skills: tuple[str, ...]
    category: str
    outcome: str  # one of repair.OUTCOMES, or: waiting, relapsed, proposed (in a dry run), error
    detail: str
    url: str = ""
    branch: str = ""
    file: str = ""  # the dossier, or the description of the pull request
    diff: str = ""
    unreachable: bool = False
