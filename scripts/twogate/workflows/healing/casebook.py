"""The books that a repair keeps: the issue, the history of attempts, and the papers."""

from dataclasses import dataclass, field
from pathlib import Path

from twogate.analysis.healing.repair import Repair
from twogate.analysis.healing.results import Step
from twogate.analysis.issue import FieldValue, Issue
from twogate.documents.issues import read_issues
from twogate.documents.repairs import read_repairs, repairs_folder, save_repair
from twogate.system.reading import safe_name, shown
from twogate.workflows.healing.workshop import Workshop
from twogate.workflows.ledger import change_issue, issues_folder, keeper_of


@dataclass
class Casebook:
    """Keeps its own copy up to date, so that a dry run reasons as a real one would."""

    workshop: Workshop
    issues: dict[str, Issue] = field(init=False)
    repairs: list[Repair] = field(init=False)

    def __post_init__(self) -> None:
        self.reload()

    def reload(self) -> None:
        workshop, keeper = self.workshop, keeper_of(self.workshop.target)
        self.issues = {
            issue.id: issue
            for issue in read_issues(issues_folder(workshop.memory))
            if keeper.sees(issue) and (issue.detected_at or 0) <= workshop.at
        }
        self.repairs = [r for r in read_repairs(workshop.memory) if r.at <= workshop.at]

    @property
    def ours(self) -> list[Repair]:
        """Fleets that share a home share one history, and with it the daily cap."""
        return [repair for repair in self.repairs if repair.issue in self.issues]

    def owns(self, issue: Issue) -> bool:
        return keeper_of(self.workshop.target).owns(issue)

    def save(self, repair: Repair) -> None:
        save_repair(self.workshop.memory, repair, self.workshop.writer)
        key = repair.issue, repair.at, repair.branch
        others = [old for old in self.repairs if (old.issue, old.at, old.branch) != key]
        self.repairs = sorted([*others, repair], key=lambda each: each.at)

    def note(
        self, name: str, note: str, status: str = "", attachment: str = "", **fields: FieldValue
    ) -> None:
        """A closed issue is left as it is, and another detector's is never closed."""
        workshop = self.workshop
        if status in ("resolved", "wontfix") and not self.owns(self.issues[name]):
            status, fields = "", {key: v for key, v in fields.items() if key != "resolved_at"}
        self.issues[name] = change_issue(
            workshop.memory,
            name,
            workshop.writer,
            workshop.at,
            status=status,
            fields=fields,
            note=note,
            attachment=attachment,
        )

    def paper(self, name: str) -> Path:
        return repairs_folder(self.workshop.memory) / f"{safe_name(name)}.md"

    def description(self, repair: Repair) -> Path:
        return self.paper(repair.branch.rpartition("/")[2])


def step_of(repair: Repair, detail: str, file: Path | None = None, outcome: str = "") -> Step:
    return Step(
        repair.issue,
        repair.skills,
        repair.category,
        outcome or repair.outcome,
        detail,
        repair.url,
        repair.branch,
        shown(file) if file else "",
    )
