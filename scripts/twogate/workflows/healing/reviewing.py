"""`self-review`: gather the week, and write the article."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from twogate.analysis.fleet.history import between, histories
from twogate.analysis.healing import review
from twogate.analysis.healing.dossier import Commit
from twogate.analysis.healing.falls import LOOKBACK_S, find_falls
from twogate.analysis.healing.patches import shared_files
from twogate.analysis.healing.repair import Repair
from twogate.analysis.healing.review import SelfReview
from twogate.analysis.healing.skill import Skill
from twogate.analysis.healing.triage import worst_first
from twogate.analysis.issue import Issue
from twogate.analysis.verdict import Report
from twogate.errors import InputError, SourceError
from twogate.outputs.healing.article import render_article
from twogate.system.reading import read_text
from twogate.times import DAY, WEEK, iso_date
from twogate.workflows.check import check
from twogate.workflows.healing.casebook import Casebook
from twogate.workflows.healing.repository import Repository
from twogate.workflows.healing.workshop import Workshop

_AEON_SETTINGS = "aeon.yml"  # names the model, and changes for many other reasons


def self_review(workshop: Workshop) -> tuple[SelfReview, str, Path]:
    """The review, its article, and where that goes."""
    at, book, fleet = workshop.at, Casebook(workshop), workshop.fleet
    if lost := next((gap for gap in fleet.missing if gap.unreachable and not fleet.runs), None):
        raise SourceError(lost.why)
    known, report = histories(fleet), check(workshop.target, at).report
    issues = [_as_at(issue, at) for issue in book.issues.values()]
    repairs = [_repair_as_at(repair, at) for repair in book.ours]
    skills = _skills(workshop, list(known))
    commits, no_history = _shared_commits(workshop, skills)
    runs = [run for history in known.values() for run in between(history.outcomes, at - WEEK, at)]
    standing = [issue for issue in issues if issue.is_open or issue.status == "wontfix"]
    covered = {skill for issue in standing for skill in issue.affected_skills}
    found = {finding.subject for finding in report.findings}
    own = [issue for issue in issues if book.owns(issue)]
    falls = find_falls(known, {skill.name: skill.category for skill in skills}, commits, at)
    blind_spots = _blind_spots(report, fleet.full_history)
    week = SelfReview(
        fleet=workshop.target.name,
        at=at,
        runs=len(runs),
        failures=sum(run.status == "failed" for run in runs),
        open_issues=worst_first(issue for issue in issues if issue.is_open),
        awaiting=[repair for repair in repairs if repair.awaits_review],
        results=review.repair_results(repairs, known, issues, workshop.settings.limits, at),
        slipping=[finding for finding in report.findings if finding.kind == "quality"],
        plateaus=review.plateaus(known, set(report.skills or ()) - found, at),
        falls=falls,
        recurring=review.recurring_causes(issues, at),
        monitor=review.monitor_record(own, repairs, known, _days_recorded(workshop), at),
        unfiled=sorted(found - covered),
        blind_spots=[*blind_spots, no_history] if falls and no_history else blind_spots,
    )
    article = render_article(week)
    path = _article_path(workshop)
    workshop.writer.write(path, article)
    return week, article, path


def _article_path(workshop: Workshop) -> Path:
    """In a home, which several fleets may share, the name says whose it is."""
    root, target = workshop.memory.parent, workshop.target
    whose = "" if root == target.fleet_root else f"{target.name}-"
    return root / "articles" / f"self-review-{whose}{iso_date(workshop.at)}.md"


def _as_at(issue: Issue, at: float) -> Issue:
    closed_later = (issue.resolved_at or 0) > at
    return replace(issue, status="open", resolved_at=None) if closed_later else issue


def _repair_as_at(repair: Repair, at: float) -> Repair:
    ended_later = (repair.ended_at or 0) > at
    return replace(repair, outcome="open", ended_at=None) if ended_later else repair


def _skills(workshop: Workshop, names: list[str]) -> list[Skill]:
    skills = []
    for name in names:
        with suppress(InputError):  # `score` reports it; here it only loses its category
            skills.append(workshop.skill(name))
    return skills


def _shared_commits(workshop: Workshop, skills: list[Skill]) -> tuple[list[Commit], str]:
    """Commits to what several skills read, or why they cannot be known."""
    repository, at = Repository.around(workshop.skills_folder), workshop.at
    if repository is None or repository.is_shallow or not repository.local_tip(repository.base):
        return [], "The skills' git history is not at hand, so no fall can be tied to a shared file"
    tracked = repository.tracked()
    paths = [*workshop.settings.shared, *shared_files(skills, tracked), _AEON_SETTINGS]
    commits = repository.commits(paths, at - LOOKBACK_S, at)
    models = {c.id for c in repository.commits([_AEON_SETTINGS], at - LOOKBACK_S, at, "model:")}
    return [c for c in commits if c.files != (_AEON_SETTINGS,) or c.id in models], ""


def _days_recorded(workshop: Workshop) -> int:
    """Of the last eight dates, since a week touches two of them only in part; at most seven."""
    logs = (workshop.memory / "logs" / f"{iso_date(workshop.at - n * DAY)}.md" for n in range(8))
    return min(7, sum(log.is_file() and "# skill-health" in read_text(log) for log in logs))


def _blind_spots(report: Report, full_history: bool) -> list[str]:
    spots = [f"{unknown.subject}: {unknown.why}" for unknown in report.unknown]
    spots += report.notes
    if not full_history:
        spots.append("The run history has holes, so the counts of runs are too low")
    return spots
