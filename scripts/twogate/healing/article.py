"""`self-review`: the week as an article and as JSON."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from twogate.base.errors import InputError, SourceError
from twogate.base.reading import read_text
from twogate.base.tables import table
from twogate.base.text import counted, first_few, one_line
from twogate.base.times import DAY, WEEK, age, iso, iso_date
from twogate.healing.context import HealingContext
from twogate.healing.patch import shared_files
from twogate.healing.quoting import inert, quoted, sentence
from twogate.healing.repair_log import RepairLog
from twogate.healing.repository import Commit, Repository
from twogate.healing.self_review import (
    RECURRING_S,
    Period,
    RepairResult,
    SelfReview,
    monitor_record,
    plateaus,
    recurring_causes,
    repair_results,
)
from twogate.healing.shared_drops import LOOKBACK_S, SharedDrop, find_falls
from twogate.healing.skill_file import Skill
from twogate.healing.triage import worst_first
from twogate.home.feedback.repairs import Repair
from twogate.judge.fleet.history import between, histories
from twogate.judge.fleet.quality import poor_output
from twogate.model.issue import Issue
from twogate.model.report import Report
from twogate.monitor.check import check

_MOST_NAMES = 6

_AEON_SETTINGS = "aeon.yml"  # names the model, and changes for many other reasons


def render_article(week: SelfReview) -> str:
    """The review as Markdown, without the sections that have nothing to say."""
    sections = {
        "Open issues": _open_issues(week),
        "Repairs": _repairs(week),
        "Skills that fell together": [block for fall in week.falls for block in _fall(fall)],
        "Quality": _quality(week),
        "Causes that recur": _recurring(week),
        "The monitor itself": _monitor(week),
    }
    span = f"{iso_date(week.at - WEEK)} to {iso_date(week.at)}"
    blocks = [f"# Self-review of {quoted(week.fleet)}, {span}", _summary(week)]
    for title, section in sections.items():
        blocks += [f"## {title}", *section] if section else []
    return "\n\n".join(blocks) + "\n"


def article_json(week: SelfReview) -> dict[str, Any]:
    return {
        "healthcheck": week.fleet,
        "at": iso(week.at),
        "runs": week.runs,
        "failures": week.failures,
        "open_issues": [{"id": i.id, "skills": i.affected_skills} for i in week.open_issues],
        "awaiting_review": [
            {"issue": r.issue, "url": r.url, "branch": r.branch} for r in week.awaiting
        ],
        "repairs": [_result_json(result) for result in week.results],
        "falls": [_fall_json(fall) for fall in week.falls],
        "slipping": [{"skill": f.subject, "evidence": f.evidence} for f in week.slipping],
        "plateaus": [asdict(plateau) for plateau in week.plateaus],
        "recurring": [
            {"cause": cause, "issues": [issue.id for issue in issues]}
            for cause, issues in week.recurring.items()
        ],
        "monitor": {
            **asdict(week.monitor),
            "unfiled": week.unfiled,
            "blind_spots": week.blind_spots,
        },
    }


def _summary(week: SelfReview) -> str:
    count = len(week.open_issues)
    runs = (
        f"{week.failures} of {counted(week.runs, 'recorded run')} failed."
        if week.runs
        else "No run is on record."
    )
    parts = [
        runs,
        f"{counted(count, 'issue is', 'issues are')} open." if count else "No issue is open.",
    ]
    if week.unfiled:
        parts.append(f"In trouble, with no issue: {_names(week.unfiled)}.")
    for verdict, words in (("improved", "Improved after a repair"), ("did not hold", "Relapsed")):
        if skills := list(dict.fromkeys(r.skill for r in week.results if r.verdict == verdict)):
            parts.append(f"{words}: {_names(skills)}.")
    if week.awaiting:
        parts.append(f"{counted(len(week.awaiting), 'patch awaits', 'patches await')} your review.")
    if fell := sum(len(fall.drops) for fall in week.falls):
        parts.append(f"The scores of {fell} skills fell together.")
    return " ".join(parts)


def _open_issues(week: SelfReview) -> list[str]:
    def row(issue: Issue) -> list[str]:
        open_for = age(week.at - issue.detected_at) if issue.detected_at else "not known"
        facts = (issue.severity, issue.category, open_for, one_line(issue.title, 100))
        return [issue.id, _plain_names(issue.affected_skills), *facts]

    head = ("Issue", "Skills", "Severity", "Category", "Open for", "Title")
    return _table_block(head, map(row, week.open_issues))


def _repairs(week: SelfReview) -> list[str]:
    def row(result: RepairResult) -> list[str]:
        repair = result.repair
        verdict = f"{result.verdict}: {result.relapse}" if result.relapse else result.verdict
        what = f"{repair.issue}, {iso_date(repair.merged_at or 0)}: {repair.summary}"
        return [result.skill, what, _period(result.before), _period(result.after), verdict]

    blocks = _table_block(("Skill", "Merged", "Before", "After", "Result"), map(row, week.results))
    return blocks + _list(
        f"{quoted(r.issue)} has awaited review for {age(week.at - r.at)}: {quoted(r.place)}"
        for r in week.awaiting
    )


def _period(period: Period) -> str:
    runs = (
        f"{period.successes} of {counted(period.runs, 'run')} succeeded"
        if period.runs
        else "no runs"
    )
    if period.score is None:
        return runs
    which = "earlier score" if period.runs and not period.successes else "score"
    return f"{runs}; {which} {period.score:.1f} ({counted(period.scores, 'score')})"


def _fall(fall: SharedDrop) -> list[str]:
    which = f"in the category {quoted(fall.category)}" if fall.category else "in the fleet"
    share = f"{len(fall.drops)} of the {fall.scored} scored skills {which}"
    lead = f"{share} have scored lower since {iso_date(fall.start)}."
    rows = ([d.skill, f"{d.before:.1f}", f"{d.after:.1f}", str(d.scores)] for d in fall.drops)
    changes = [
        f"{iso_date(m.ts)}: the model went from {quoted(m.old)} to {quoted(m.new)} "
        f"for {_names(m.skills)}."
        for m in fall.models
    ]
    changes += [
        f"{iso_date(c.ts)}: {_names(c.files)} changed in {c.id}, {sentence(c.subject)}"
        for c in fall.commits
    ]
    then = "What changed then:" if changes else "No change of model or shared file was found then."
    return [
        lead,
        *_table_block(("Skill", "Before", "After", "Scores since"), rows),
        then,
        *_list(changes),
    ]


def _quality(week: SelfReview) -> list[str]:
    in_a_fall = {drop.skill for fall in week.falls for drop in fall.drops}
    lines = [
        f"**{quoted(finding.subject)}:** {sentence(finding.evidence)}"
        for finding in week.slipping
        if finding.subject not in in_a_fall
    ]
    for plateau in week.plateaus:
        reason = f" The scorer last said: {sentence(plateau.reason)}" if plateau.reason else ""
        level = f"has plateaued at {plateau.score:.1f} over {plateau.scores} scores."
        lines.append(f"**{quoted(plateau.skill)}:** {level}{reason}")
    return _list(lines)


def _recurring(week: SelfReview) -> list[str]:
    return _list(
        f"{len(issues)} issues in {age(RECURRING_S)} ({_names([issue.id for issue in issues])}): "
        + sentence(one_line(cause, 160))
        for cause, issues in week.recurring.items()
    )


def _monitor(week: SelfReview) -> list[str]:
    record = week.monitor
    issues = f"Issues: {record.filed} filed"
    if record.detect_s is not None:
        issues += f", a median of {age(record.detect_s)} after the first sign"
    issues += f"; {record.resolved} resolved"
    if record.resolve_s is not None:
        issues += f", after a median of {age(record.resolve_s)}"
    if record.passed_unaided:
        issues += f"; {record.passed_unaided} passed within a day, with no repair"
    failed = f"; {counted(record.unscored, 'output')} went unscored" if record.unscored else ""
    lines = [
        f"The heartbeat recorded a check on {record.days_recorded} of 7 days.",
        f"{issues}.",
        f"Scoring: {counted(record.scored, 'score')} for "
        f"{counted(record.successes, 'successful run')}{failed}.",
        f"Patches: {record.offered} offered, {record.merged} merged, {record.turned_down} turned "
        f"down; {record.refused} failed the checks or never came.",
    ]
    return _list([*lines, *(f"Blind spot: {sentence(spot)}" for spot in week.blind_spots)])


def _names(names: Sequence[str]) -> str:
    return quoted(_plain_names(names))


def _plain_names(names: Sequence[str]) -> str:
    return first_few(names, _MOST_NAMES)


def _list(lines: Iterable[str]) -> list[str]:
    return _block([f"- {line}" for line in lines])


def _table_block(head: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return _block(table(head, ([*map(inert, row)] for row in rows)))


def _block(lines: Sequence[str]) -> list[str]:
    return ["\n".join(lines)] if lines else []


def _result_json(result: RepairResult) -> dict[str, Any]:
    repair = result.repair
    return {
        "issue": repair.issue,
        "skill": result.skill,
        "url": repair.url,
        "merged_at": iso(repair.merged_at or 0),
        "before": asdict(result.before),
        "after": asdict(result.after),
        "verdict": result.verdict,
        "relapse": result.relapse,
    }


def _fall_json(fall: SharedDrop) -> dict[str, Any]:
    return {
        "category": fall.category,
        "start": iso(fall.start),
        "skills": [{"skill": d.skill, "before": d.before, "after": d.after} for d in fall.drops],
        "models": [{"from": m.old, "to": m.new, "at": iso(m.ts)} for m in fall.models],
        "commits": [{"id": c.id, "subject": c.subject, "files": c.files} for c in fall.commits],
    }


def review_fleet(context: HealingContext) -> tuple[SelfReview, str, Path]:
    """Review the week and write its article. Returns the review, the text and its file."""
    at, log, fleet = context.at, RepairLog(context), context.fleet
    if lost := next((gap for gap in fleet.missing if gap.unreachable and not fleet.runs), None):
        raise SourceError(lost.why)
    known, report = histories(fleet), check(context.target, at).report
    issues = [_as_at(issue, at) for issue in log.issues.values()]
    repairs = [_repair_as_at(repair, at) for repair in log.ours]
    skills = _skills(context, list(known))
    commits, no_history = _shared_commits(context, skills)
    runs = [run for history in known.values() for run in between(history.outcomes, at - WEEK, at)]
    unresolved = [issue for issue in issues if issue.is_open or issue.status == "wontfix"]
    covered = {skill for issue in unresolved for skill in issue.affected_skills}
    found = {finding.subject for finding in report.findings}
    own = [issue for issue in issues if log.owns(issue)]
    falls = find_falls(known, {skill.name: skill.category for skill in skills}, commits, at)
    blind_spots = _blind_spots(report, fleet.full_history)
    week = SelfReview(
        fleet=context.target.name,
        at=at,
        runs=len(runs),
        failures=sum(run.status == "failed" for run in runs),
        open_issues=worst_first(issue for issue in issues if issue.is_open),
        awaiting=[repair for repair in repairs if repair.awaits_review],
        results=repair_results(repairs, known, issues, context.settings.limits, at),
        slipping=poor_output(report),
        plateaus=plateaus(known, set(report.skills or ()) - found, at),
        falls=falls,
        recurring=recurring_causes(issues, at),
        monitor=monitor_record(own, repairs, known, _days_recorded(context), at),
        unfiled=sorted(found - covered),
        blind_spots=[*blind_spots, no_history] if falls and no_history else blind_spots,
    )
    article = render_article(week)
    path = _article_path(context)
    context.writer.write(path, article)
    return week, article, path


def _article_path(context: HealingContext) -> Path:
    """The article's file. In a home, which several fleets may share, it names the fleet."""
    root, target = context.memory.parent, context.target
    whose = "" if root == target.fleet_root else f"{target.name}-"
    return root / "articles" / f"self-review-{whose}{iso_date(context.at)}.md"


def _as_at(issue: Issue, at: float) -> Issue:
    closed_later = (issue.resolved_at or 0) > at
    return replace(issue, status="open", resolved_at=None) if closed_later else issue


def _repair_as_at(repair: Repair, at: float) -> Repair:
    ended_later = (repair.ended_at or 0) > at
    return replace(repair, outcome="open", ended_at=None) if ended_later else repair


def _skills(context: HealingContext, names: list[str]) -> list[Skill]:
    skills = []
    for name in names:
        with suppress(InputError):  # `score` reports it; here it only loses its category
            skills.append(context.skill(name))
    return skills


def _shared_commits(context: HealingContext, skills: list[Skill]) -> tuple[list[Commit], str]:
    """Commits to what several skills read, or why they cannot be known."""
    repository, at = Repository.around(context.skills_folder), context.at
    if repository is None or repository.is_shallow or not repository.local_tip(repository.base):
        return [], "The skills' git history is not at hand, so no fall can be tied to a shared file"
    tracked = repository.tracked()
    paths = [*context.settings.shared, *shared_files(skills, tracked), _AEON_SETTINGS]
    commits = repository.commits(paths, at - LOOKBACK_S, at)
    models = {c.id for c in repository.commits([_AEON_SETTINGS], at - LOOKBACK_S, at, "model:")}
    return [c for c in commits if c.files != (_AEON_SETTINGS,) or c.id in models], ""


def _days_recorded(context: HealingContext) -> int:
    """On how many days of the week a check was recorded. A week touches eight dates."""
    logs = (context.memory / "logs" / f"{iso_date(context.at - n * DAY)}.md" for n in range(8))
    return min(7, sum(log.is_file() and "# skill-health" in read_text(log) for log in logs))


def _blind_spots(report: Report, full_history: bool) -> list[str]:
    spots = [f"{unknown.subject}: {unknown.why}" for unknown in report.unknown]
    spots += report.notes
    if not full_history:
        spots.append("The run history has holes, so the counts of runs are too low")
    return spots
