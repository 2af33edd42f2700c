"""The record of each repair: offered, then merged or turned down, then watched for a relapse."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from twogate.base.errors import SourceError
from twogate.base.reading import read_text, safe_name, shown
from twogate.base.text import FieldValue
from twogate.base.times import iso
from twogate.followup.issues import change_issue, issues_folder, keeper_of
from twogate.healing.context import HealingContext
from twogate.healing.pull_request import GitHost, pull_request_title, revert_body
from twogate.healing.results import Step
from twogate.healing.triage import relapse_of
from twogate.home.feedback.repairs import Repair, read_repairs, repairs_folder, save_repair
from twogate.home.issues import read_issues
from twogate.model.issue import Issue


@dataclass
class RepairLog:
    """A fleet's issues and repairs, kept up to date in memory so that a dry run sees its edits."""

    context: HealingContext
    issues: dict[str, Issue] = field(init=False)
    repairs: list[Repair] = field(init=False)

    def __post_init__(self) -> None:
        self.reload()

    def reload(self) -> None:
        context, owner = self.context, keeper_of(self.context.target)
        self.issues = {
            issue.id: issue
            for issue in read_issues(issues_folder(context.memory))
            if owner.sees(issue) and (issue.detected_at or 0) <= context.at
        }
        self.repairs = [r for r in read_repairs(context.memory) if r.at <= context.at]

    @property
    def ours(self) -> list[Repair]:
        """This fleet's repairs, out of the history that all fleets in the home share."""
        return [repair for repair in self.repairs if repair.issue in self.issues]

    def owns(self, issue: Issue) -> bool:
        return keeper_of(self.context.target).owns(issue)

    def save(self, repair: Repair) -> None:
        save_repair(self.context.memory, repair, self.context.writer)
        key = repair.issue, repair.at, repair.branch
        others = [old for old in self.repairs if (old.issue, old.at, old.branch) != key]
        self.repairs = sorted([*others, repair], key=lambda each: each.at)

    def note(
        self, name: str, note: str, status: str = "", attachment: str = "", **fields: FieldValue
    ) -> None:
        """Add a note to an open issue, and set its status. Another detector's is never closed."""
        context = self.context
        if status in ("resolved", "wontfix") and not self.owns(self.issues[name]):
            status, fields = "", {key: v for key, v in fields.items() if key != "resolved_at"}
        self.issues[name] = change_issue(
            context.memory,
            name,
            context.writer,
            context.at,
            status=status,
            fields=fields,
            note=note,
            attachment=attachment,
        )

    def document(self, name: str) -> Path:
        return repairs_folder(self.context.memory) / f"{safe_name(name)}.md"

    def description(self, repair: Repair) -> Path:
        return self.document(repair.branch.rpartition("/")[2])

    def diff_file(self, repair: Repair) -> Path:
        return self.description(repair).with_suffix(".diff")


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
        proof=repair.proof,
    )


def follow_up(log: RepairLog, git_host: GitHost | None) -> list[Step]:
    """A step for each patch that awaited review, and for each new relapse."""
    steps = []
    for repair in log.ours:
        if repair.awaits_review and git_host:
            try:
                steps.append(_follow(log, git_host, repair))
            except SourceError as error:
                unknown = f"whether {repair.place} was merged could not be found out: {error}"
                steps.append(replace(step_of(repair, unknown), unreachable=True))
    watch_s = log.context.settings.limits.watch_s
    for repair in log.ours:
        if not repair.relapse and (issue := relapse_of(repair, log.issues.values(), watch_s)):
            note = f"A relapse: the repair of {repair.issue} ({repair.place}) did not hold."
            log.note(issue.id, note, related=sorted({*issue.related, repair.issue}))
            step = step_of(repair, f"it did not hold; see {issue.id}", outcome="relapsed")
            try:
                if git_host and issue.is_open:
                    step = _with_revert(step, _propose_revert(log, git_host, repair, issue))
                log.save(replace(repair, relapse=issue.id))
            except SourceError as error:  # the next run tries again
                step = replace(step, detail=f"{step.detail}. {error}", unreachable=True)
            steps.append(step)
    return steps


def _with_revert(step: Step, revert: Step) -> Step:
    detail = f"{step.detail}. Its revert: {revert.detail}"
    return replace(revert, issue=step.issue, outcome=step.outcome, detail=detail)


def _propose_revert(log: RepairLog, git_host: GitHost, repair: Repair, relapse: Issue) -> Step:
    context, repository = log.context, git_host.repository
    summary = f"Revert the repair of {repair.issue}"
    branch = repair.branch.replace("/repair-", "/revert-")
    revert = Repair(relapse.id, repair.skills, repair.category, context.at, "branch", summary)
    revert = replace(revert, base=repository.base, branch=branch, reverts=repair.issue)
    saved = log.diff_file(repair)
    diff = repository.diff(repair.commit, repair.files) or context.writer.read(saved)
    repository.fetch(repository.base)
    commit = repository.local_tip(branch)  # left by a run that was cut short
    with repository.worktree(repository.start()) as worktree:
        if not commit and not repository.take_back(worktree, diff):
            by_hand = f"the lines have changed since, so revert {repair.place} by hand if need be"
            return replace(step_of(repair, by_hand), proof="")
        if context.writer.dry_run:
            return step_of(revert, f"it would be offered on the branch {branch}")
        title = pull_request_title(revert)
        commit = commit or repository.commit(worktree, repair.files, title, branch, context.at)
    revert = replace(revert, commit=commit, files=repair.files)
    context.writer.write(log.description(revert), revert_body(repair, relapse))
    log.save(revert)
    log.note(relapse.id, f"A revert of {repair.place} is on the branch {branch}.")
    return offer(log, git_host, revert)


def offer(log: RepairLog, git_host: GitHost, repair: Repair) -> Step:
    """Push a branch and open its pull request. What fails is tried again on the next run."""
    path = log.description(repair)
    left = f"the patch is on the branch {repair.branch}, with no pull request"
    try:
        body = read_text(path) if path.exists() else f"Repairs {repair.issue}."
        offered = git_host.offer(repair, pull_request_title(repair), body)
    except SourceError as error:
        return replace(step_of(repair, f"{left}: {error}", path), unreachable=True)
    if offered.outcome == "branch":
        log.save(offered)
        return step_of(repair, f"{left}: {git_host.why_no_pull_request}", path)
    return _record(log, offered, f"opened {offered.url}: {repair.summary}")


def _follow(log: RepairLog, git_host: GitHost, repair: Repair) -> Step:
    context = log.context
    followed = git_host.follow(repair, context.at)
    if followed != repair:
        return _record(log, followed, f"{followed.place} awaits review")
    if not log.issues[repair.issue].is_open:
        return step_of(repair, f"the issue is closed, so {repair.place} may not be needed")
    if repair.outcome == "branch" and not context.writer.dry_run:
        return offer(log, git_host, repair)
    return step_of(repair, f"{repair.place} awaits review")


def _record(log: RepairLog, repair: Repair, if_open: str) -> Step:
    """Note a repair's new state in its issue, and then in the history.

    If the run is killed between the two, the next one finishes.
    """
    name, when = repair.issue, iso(repair.ended_at or repair.at)
    if repair.reverts:  # the trouble remains, so the issue's status does too
        ends = {"merged": f"was merged at {when}", "closed": "was closed without a merge"}
        detail = f"{repair.place}, the revert, {ends.get(repair.outcome, 'awaits review')}"
        log.note(name, f"{detail}.")
    elif repair.outcome == "merged":
        note = f"{repair.place} was merged at {when}. The failure count starts again."
        log.note(name, note, "resolved", fix_pr=repair.place, resolved_at=when)
        state = "stays open for whoever filed it" if log.issues[name].is_open else "is resolved"
        detail = f"{repair.place} was merged at {when}; the issue {state}"
    elif repair.outcome == "closed":
        detail = f"{repair.place} was closed without a merge"
        log.note(name, f"{detail}.", "open", fix_pr=None)
    else:
        detail = if_open
        log.note(name, f"A pull request awaits review: {repair.url}", "fixing", fix_pr=repair.url)
    log.save(repair)
    return step_of(repair, detail)
