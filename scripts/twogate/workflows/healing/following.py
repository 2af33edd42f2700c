"""Seeing a patch through: offered, then merged or turned down, then watched for a relapse."""

from dataclasses import replace

from twogate.analysis.healing.repair import Repair, relapse_of
from twogate.analysis.healing.results import Step
from twogate.errors import SourceError
from twogate.outputs.healing.pull_request import pull_request_title
from twogate.system.reading import read_text
from twogate.times import iso
from twogate.workflows.healing.casebook import Casebook, step_of
from twogate.workflows.healing.pull_requests import Forge


def follow_up(book: Casebook, forge: Forge | None) -> list[Step]:
    """A step for each patch that awaited review, and for each new relapse."""
    steps = []
    for repair in book.ours:
        if repair.awaits_review and forge:
            try:
                steps.append(_follow(book, forge, repair))
            except SourceError as error:
                unknown = f"whether {repair.place} was merged could not be found out: {error}"
                steps.append(replace(step_of(repair, unknown), unreachable=True))
    watch_s = book.workshop.settings.limits.watch_s
    for repair in book.ours:
        if not repair.relapse and (issue := relapse_of(repair, book.issues.values(), watch_s)):
            note = f"A relapse: the repair of {repair.issue} ({repair.place}) did not hold."
            book.note(issue.id, note, related=sorted({*issue.related, repair.issue}))
            book.save(replace(repair, relapse=issue.id))
            steps.append(step_of(repair, f"it did not hold; see {issue.id}", outcome="relapsed"))
    return steps


def offer(book: Casebook, forge: Forge, repair: Repair) -> Step:
    """For a branch with no pull request yet. What fails now is tried again on the next run."""
    path = book.description(repair)
    left = f"the patch is on the branch {repair.branch}, with no pull request"
    try:
        body = read_text(path) if path.exists() else f"Repairs {repair.issue}."
        offered = forge.offer(repair, pull_request_title(repair), body)
    except SourceError as error:
        return replace(step_of(repair, f"{left}: {error}", path), unreachable=True)
    if offered.outcome == "branch":
        book.save(offered)
        return step_of(repair, f"{left}: {forge.why_no_pull_request}", path)
    return _record(book, offered, f"opened {offered.url}: {repair.summary}")


def _follow(book: Casebook, forge: Forge, repair: Repair) -> Step:
    workshop = book.workshop
    followed = forge.follow(repair, workshop.at)
    if followed != repair:
        return _record(book, followed, f"{followed.place} awaits review")
    if not book.issues[repair.issue].is_open:
        return step_of(repair, f"the issue is closed, so {repair.place} may not be needed")
    if repair.outcome == "branch" and not workshop.writer.dry_run:
        return offer(book, forge, repair)
    return step_of(repair, f"{repair.place} awaits review")


def _record(book: Casebook, repair: Repair, if_open: str) -> Step:
    """The issue goes first: if the run is killed between the two, the next one finishes."""
    name, when = repair.issue, iso(repair.ended_at or repair.at)
    if repair.outcome == "merged":
        note = f"{repair.place} was merged at {when}. The failure count starts again."
        book.note(name, note, "resolved", fix_pr=repair.place, resolved_at=when)
        state = "stays open for whoever filed it" if book.issues[name].is_open else "is resolved"
        detail = f"{repair.place} was merged at {when}; the issue {state}"
    elif repair.outcome == "closed":
        detail = f"{repair.place} was closed without a merge"
        book.note(name, f"{detail}.", "open", fix_pr=None)
    else:
        detail = if_open
        book.note(name, f"A pull request awaits review: {repair.url}", "fixing", fix_pr=repair.url)
    book.save(repair)
    return step_of(repair, detail)
