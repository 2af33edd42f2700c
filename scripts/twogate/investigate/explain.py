"""`explain`: one subject's way through the gates, or with `--since` the causes of known trouble."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from twogate.base.errors import InputError, SourceError, did_you_mean
from twogate.base.git import top_level
from twogate.base.text import counted, listed
from twogate.base.times import DAY, iso
from twogate.evidence.places import Places
from twogate.home.targets import Target, named
from twogate.investigate.explain_skill import latest_runs, skill_steps
from twogate.investigate.explain_steps import (
    Explanation,
    Other,
    Step,
    dependencies_of,
    metric_steps,
    standings,
)
from twogate.investigate.skill_evidence import evidence_for
from twogate.judge.causes.since import LEAST_HISTORY, Ranking, rank_since
from twogate.judge.fleet.verdict import notes_for
from twogate.judge.paging import Paging
from twogate.judge.signals import Signal
from twogate.model.changes import Call
from twogate.model.report import Report
from twogate.model.rules import without_measure
from twogate.model.series import Missing, Series, Span
from twogate.monitor.causes import (
    Surroundings,
    components_of,
    offered_calls,
    read_evidence,
    surroundings,
    with_other_metrics,
)
from twogate.monitor.check import Checked, check
from twogate.monitor.evaluate import conclude
from twogate.monitor.load import Loaded, load
from twogate.sources.changes import declared_calls, explain_settings

_NEARBY_S = DAY
_LEAST_AFTER = 3  # samples since the trouble began
_HISTORY_S = (3 * DAY, 30 * DAY, 400 * DAY)  # the first of these that holds enough samples


@dataclass(frozen=True)
class Question:
    """What `explain` was asked. With no subject, it is about the worst incident."""

    target: Target
    at: float
    subject: str = ""  # a series, a skill or a component
    calls: Sequence[Call] = ()  # beside those that the healthcheck knows
    repository: Path | None = None


def explain(question: Question, window_s: float | None) -> tuple[Explanation, list[Checked]]:
    """Returns the explanation, and the checks behind it, the target's first."""
    target, at = question.target, question.at
    results = [check(target, at, window_s)]
    if results[0].report.findings or results[0].report.context:
        for other in _neighbours(target):
            with suppress(InputError):  # `check` and `doctor` report another healthcheck's faults
                results.append(check(other, at, window_s))
    results = list(conclude(results, question.calls).checks)
    checked = results[0]
    report, others = checked.report, standings(checked.report)
    _refuse_unreachable(checked.missing, question.subject, others)
    subject = _subject_meant(question.subject, checked, others)
    standing = others.get(subject, Other(subject, "unknown", "it has no whole step yet"))
    entries = [c.entry for c in report.context if c.subject == subject and c.entry]
    muted_by = entries[0] if entries and standing.state != "finding" else ""
    incident = next((each for each in report.incidents if subject in each.subjects), None)
    explanation = Explanation(
        target.name,
        at,
        standing,
        (),
        list(others.values()),
        (),
        muted_by,
        notes=report.notes,
        incident=incident,
    )
    since = (standing.start or at - report.window_s) - _NEARBY_S
    if report.skills and subject in report.skills:
        explanation = _of_skill(explanation, checked, others)
        since = min(since, report.skills[subject].last_success or since)
    elif signal := next((s for s in checked.signals if s.series.name == subject), None):
        needs = dependencies_of(signal.series.metric.depends_on, others)
        steps = metric_steps(signal, report, checked.rules, Paging(checked.signals, checked.rules))
        explanation = replace(explanation, steps=steps, dependencies=needs)
    else:
        explanation = replace(explanation, steps=[Step("data", False, standing.detail)])
    around = _look_around(question, (since, at), components_of(checked))
    changes = around.changes if around.changes or _has_changes(question) else None
    notes = tuple(dict.fromkeys((*explanation.notes, *around.notes)))
    return replace(explanation, changes=changes, notes=notes), results


def explain_since(question: Question, since: float) -> tuple[Ranking, list[Checked]]:
    """Returns the ranked causes, and their samples as checks for charts, the target's first."""
    target, at = question.target, question.at
    if target.is_fleet:
        remedy = "Leave out --since, and name the skill."
        raise InputError(f"--since compares metrics, and {target.name} is a fleet", remedy)
    if since >= at:
        raise InputError(f"--since ({iso(since)}) is not before {iso(at)}", "Times are UTC.")
    targets = [target, *_neighbours(target)]
    results = [_samples(each, since, at, alone=len(targets) == 1) for each in targets]
    all_series = [signal.series for each in results for signal in each.signals]
    _refuse_too_few(results[0], all_series, since, at)
    names = {name for series in all_series for name in (series.name, series.component) if name}
    if question.subject and question.subject not in names:
        problem = f"{target.name} has no subject '{question.subject}'"
        raise InputError(problem, did_you_mean(question.subject, names))
    span = since - _NEARBY_S, at
    around = [_look_around(question, span, components_of(results[0]))]
    around += [surroundings(each.target, span, components_of(each)) for each in results[1:]]
    calls = (*question.calls, *(call for each in around for call in each.calls))
    changes = tuple(sorted((c for each in around for c in each.changes), key=lambda c: c.at))
    Places.of(target.healthcheck)  # raises InputError for a faulty table
    evidence = read_evidence(results, since, at)
    ranking = rank_since(all_series, since, at, calls, changes, question.subject, evidence)
    notes = [*results[0].report.notes, *(note for each in around for note in each.notes)]
    if (more := with_other_metrics(evidence, ranking.incident, results, at)) != evidence:
        ranking = rank_since(all_series, since, at, calls, changes, question.subject, more)
    notes += [*more.notes, *offered_calls(more.blamed - {*calls, *more.calls})]
    notes += [
        f"{gap.subject}: {gap.why}" for each in results for gap in each.missing if gap.unreachable
    ]
    called = {name for call in calls for name in call}
    if calls and names.isdisjoint(called):
        notes.append(f"No call names a component of {target.name}, so calls were not used.")
    elif strangers := sorted(called - names):
        notes.append(f"The calls name {listed(strangers)}, of which there are no metrics.")
    calls = tuple(dict.fromkeys((*calls, *evidence.calls, *sorted(evidence.blamed))))
    report = replace(results[0].report, calls=calls, changes=changes, notes=tuple(notes))
    return ranking, [replace(results[0], report=report), *results[1:]]


def _neighbours(target: Target) -> Iterator[Target]:
    """The home's other healthchecks that declared calls tie to this one, in either direction."""
    home, env = target.home, target.healthcheck.env
    if not home or target.is_path or target.is_fleet:
        return
    others: dict[str, tuple[Target, set[str]]] = {}
    for name in home.names():
        with suppress(InputError):
            other = named(home, name, env)
            tied = {end for call in declared_calls(other.healthcheck) for end in call}
            own = {metric.component for metric in other.healthcheck.metrics} - {""}
            others[name] = other, {name, *tied, *{c for c in own if "{" not in c}}
    reached = others.pop(target.healthcheck.name, (target, set()))[1]
    while joining := [name for name, (_, names) in others.items() if names & reached]:
        for other, names in map(others.pop, joining):
            reached |= names
            if not other.is_fleet:
                yield other


def _subject_meant(asked: str, checked: Checked, others: Mapping[str, Other]) -> str:
    """For a component, or for nothing, the series that says most about it."""
    report = checked.report
    if without_measure(asked) in (report.skills or ()):
        return without_measure(asked)
    if asked in others or any(signal.series.name == asked for signal in checked.signals):
        return asked
    leading = [subject for incident in report.incidents for subject in incident.subjects]
    states = ("finding", "context", "unknown", "normal")
    ordered = [*leading, *sorted(others, key=lambda name: states.index(others[name].state))]
    if not asked and (leading or report.unknown or report.context):
        return ordered[0]
    if not asked:
        remedy = "Name a metric or skill, or give the time at which trouble began with --since."
        raise InputError(f"{report.healthcheck} is healthy, so there is nothing to explain", remedy)
    if own := [name for name in ordered if (others[name].component or report.healthcheck) == asked]:
        return own[0]
    known = {*others, *(other.component for other in others.values())} - {""}
    raise InputError(f"{report.healthcheck} has no subject '{asked}'", did_you_mean(asked, known))


def _refuse_unreachable(
    missing: tuple[Missing, ...], subject: str, others: Mapping[str, Other]
) -> None:
    known = subject in others or any(other.component == subject for other in others.values())
    for gap in missing:
        if gap.unreachable and (gap.subject == subject or not known):
            raise SourceError(f"{gap.subject}: {gap.why}")


def _of_skill(
    explanation: Explanation, checked: Checked, others: Mapping[str, Other]
) -> Explanation:
    fleet, skills, name = checked.fleet, checked.report.skills or {}, explanation.subject.subject
    runs = [run for run in (fleet.runs if fleet else ()) if run.skill == name]
    steps = skill_steps(explanation.subject, skills[name], runs, checked.rules, explanation.at)
    needs = dependencies_of(fleet.dependencies.get(name, ()) if fleet else (), others)
    latest = latest_runs(runs, checked.rules.prices)
    evidence = evidence_for(checked.target, fleet, name, explanation.at) if fleet else []
    return replace(
        explanation,
        steps=steps,
        dependencies=needs,
        runs=latest,
        evidence=evidence,
        notes=notes_for(name, checked.report, fleet, checked.rules) if fleet else (),
    )


def _look_around(question: Question, span: Span, components: set[str]) -> Surroundings:
    """The calls and changes. A commit in the home's or fleet's own repository has no owner."""
    target, repository = question.target, _repository(question)
    found = surroundings(target, span, components, repository)
    if found.log_errors:
        raise found.log_errors[0]
    if not (question.repository or "repository" in explain_settings(target.healthcheck)):
        found.changes = [
            replace(c, component="") if c.kind == "commit" else c for c in found.changes
        ]
    return found


def _repository(question: Question) -> Path | None:
    target, settings = question.target, explain_settings(question.target.healthcheck)
    stated = question.repository
    if not stated and "repository" in settings:
        stated = settings.path("repository", target.healthcheck.root)
    if stated and not top_level(stated):
        raise InputError(f"{stated} is not in a git repository", "Name the service's checkout.")
    folder = stated or target.fleet_root or (target.home.root if target.home else None)
    return folder if folder and top_level(folder) else None


def _has_changes(question: Question) -> bool:
    """Whether there is anywhere to look for changes."""
    healthcheck = question.target.healthcheck
    logged = "deploys" in explain_settings(healthcheck) or "changes" in healthcheck.settings
    return logged or _repository(question) is not None


def _samples(target: Target, since: float, at: float, alone: bool) -> Checked:
    """Loads a target's series, unjudged. Unless `alone`, the target is their default component."""
    for history_s in _HISTORY_S:
        loaded = load(target, max(since - history_s, 1), at)
        series, missing = loaded.split()
        series = [_with_enough(each, loaded, since) for each in series]
        enough = any(len(each.between(0, since)) > LEAST_HISTORY for each in series)
        if enough or any(gap.unreachable for gap in missing):
            break
    if not alone:
        series = [
            s if s.component else replace(s, metric=replace(s.metric, component=target.name))
            for s in series
        ]
    report = Report(target.name, at, at - since, notes=tuple(loaded.notes))
    return Checked(target, report, [Signal(each, None) for each in series], missing=tuple(missing))


def _with_enough(series: Series, loaded: Loaded, since: float) -> Series:
    """The series, or its single scrapes if it has too few whole steps on a side of `since`."""
    before = len(series.between(0, since))
    if before > LEAST_HISTORY and len(series) - before >= _LEAST_AFTER:
        return series
    scrapes = loaded.recent().get(series.name)
    return scrapes if scrapes and len(scrapes.between(0, since)) > LEAST_HISTORY else series


def _refuse_too_few(own: Checked, all_series: Sequence[Series], since: float, at: float) -> None:
    if not own.signals and (gap := next((g for g in own.missing if g.unreachable), None)):
        raise SourceError(f"{gap.subject}: {gap.why}")
    before = max((int((series.times < since).sum()) for series in all_series), default=0)
    if before < LEAST_HISTORY:
        problem = f"{own.target.name} has only {counted(before, 'sample')} before {iso(since)}"
        raise SourceError(problem, f"It takes {LEAST_HISTORY} to tell what is usual.")
    newest = max(float(series.times[-1]) for series in all_series if len(series))
    if newest < since:
        problem = f"{own.target.name} has no samples from {iso(since)} to {iso(at)}"
        raise SourceError(problem, f"Its last is from {iso(newest)}.")
