"""What the page shows of a check's report or a backtest's timeline."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from twogate.base.text import counted, first_few
from twogate.base.times import DAY, age, duration, iso
from twogate.home.files import read_home_files
from twogate.investigate.backtest import Replay
from twogate.investigate.episodes import Episode
from twogate.investigate.html.page import render_page
from twogate.investigate.html.panels import MOST_CHARTS, Chart, Line, Mark, Panel
from twogate.investigate.html.stories import chart_of, marks_of, story_of
from twogate.judge.fleet.metrics import skill_series
from twogate.judge.signals import Signal
from twogate.model.report import Anomaly, Incident, Report, all_incidents
from twogate.model.runs import Fleet
from twogate.model.skill_text import short_of_healthy
from twogate.monitor.check import Checked

_SERVICE_S = 2 * DAY  # long enough to show today beside yesterday
_FLEET_S = 14 * DAY
_LEAST_SAMPLES = 48
_MOST_ABOVE = 8  # a longer list of incidents would push the charts off the first screen
_MOST_STORIES = 5  # further incidents are in the list of findings
_MOST_OTHER_CHARTS = 6  # below an incident
_LEAST_RUNS = 8  # fewer say no more than the timeline does
_WHY = {"chronic": "muted", "no-impact": "no impact", "not-enough": "not enough"}


def check_page(results: Sequence[Checked | Report]) -> str:
    """The page for a check. A bare report is that of a target which could not be found."""
    checked = [each for each in results if isinstance(each, Checked)]
    incidents = all_incidents(each.report for each in checked)[:_MOST_STORIES]
    stories = [story_of(checked, incident) for incident in incidents]
    drawn = {(f.healthcheck, f.chart.series.name) for story in stories for f in story.figures}
    return render_page([_check_panel(each, drawn) for each in results], stories)


def explain_page(
    results: Sequence[Checked],
    incident: Incident | None,
    subject: str = "",
    steps: Sequence[tuple[str, str]] = (),
) -> str:
    """The page for `explain`. `steps` say how the first result's `subject` was judged."""
    story = story_of(results, incident, subject)
    lines = [Line(label, "", sentence) for label, sentence in steps]
    lines = [Line(subject, "", ""), *lines] if subject and lines else lines
    story = replace(story, lists={"How it was judged": lines, **story.lists})
    return render_page([_check_panel(each, set()) for each in results if each.fleet], [story])


def backtest_page(replays: Sequence[Replay]) -> str:
    return render_page([*map(_replay_panel, replays)])


def _check_panel(result: Checked | Report, drawn: set[tuple[str, str]]) -> Panel:
    """One target's panel, less the series that a story above has `drawn`."""
    checked = result if isinstance(result, Checked) else None
    report = result.report if isinstance(result, Checked) else result
    signals, fleet = (checked.signals, checked.fleet) if checked else ((), None)
    others = [s for s in signals if (report.healthcheck, s.series.name) not in drawn]
    charts = [chart_of(checked, signal) for signal in others if checked]
    at, marks = report.at, marks_of(report)
    unknown = [Line(each.subject, "unknown", each.why, "unknown") for each in report.unknown]
    warnings = [report.error] if report.error else []
    if report.stale_age_s is not None:
        warnings.append(f"The baselines are stale ({age(report.stale_age_s)} old). Refresh them.")
    panel = Panel(
        report.healthcheck,
        report.verdict,
        counted(len(report.findings), "finding")
        if report.findings
        else short_of_healthy(report) or report.verdict,
        f"{'at' if fleet else f'{duration(report.window_s)} to'} {iso(at)}",
        (_first_shown(report, signals, fleet, marks), at),
        warnings=[*warnings, *report.notes],
        above={"Findings": _findings(report), "Unknown": unknown},
        below={"Context": [*map(_context, report.context)]},
        marks=marks,
        skills={skill: health.status for skill, health in (report.skills or {}).items()},
        window_start=None if fleet else at - report.window_s,
        most_charts=_MOST_OTHER_CHARTS if drawn else MOST_CHARTS,
    )
    return _with_drawings(panel, charts, fleet)


def _replay_panel(replay: Replay) -> Panel:
    rules = read_home_files(replay.target.home).rules(replay.target)
    charts = [
        Chart(
            series,
            [(day.start, day.baselines.get(series.name)) for day in replay.days],
            [rule.condition for rule in rules.thresholds_for(series.name)],
        )
        for series in replay.series
    ]
    timeline, fleet, span = replay.timeline, replay.fleet, (replay.start, replay.end)
    episodes, muted = timeline.episodes, timeline.muted
    marks = [Mark(s, each.start, each.end or span[1]) for each in episodes for s in each.subjects]
    marks += [Mark(spell.subject, spell.start, spell.end, muted=True) for spell in muted]
    spells = Counter((spell.subject, spell.entry) for spell in muted)
    skills = {run.skill for run in fleet.runs if span[0] <= run.ts <= span[1]} if fleet else set()
    skills |= {mark.subject for mark in marks if fleet and "/" not in mark.subject}
    incidents = {"Incidents, as first reported": [*map(_episode, episodes)]}
    told = counted(timeline.notifications, "notification")
    panel = Panel(
        replay.target.name,
        "findings" if episodes else "",
        counted(len(episodes), "incident"),
        f"{counted(len(timeline.alerts), 'alert')}, {told}; {iso(span[0])} to {iso(span[1])}",
        span,
        warnings=replay.notes,
        above=incidents if len(episodes) <= _MOST_ABOVE else {},
        below={
            **(incidents if len(episodes) > _MOST_ABOVE else {}),
            "Muted": [
                Line(subject, counted(count, "time"), f'by "{entry}"', "muted")
                for (subject, entry), count in spells.items()
            ],
        },
        marks=marks,
        skills=dict.fromkeys(sorted(skills), ""),
    )
    return _with_drawings(panel, charts, fleet)


def _first_shown(
    report: Report, signals: Sequence[Signal], fleet: Fleet | None, marks: Sequence[Mark]
) -> float:
    """Where the charts start: early enough to show what was usual before each finding."""
    longest_s = max([report.window_s, *(report.at - mark.start for mark in marks)])
    if fleet:
        first_run = fleet.runs[0].ts - DAY / 2 if fleet.runs else 0
        return min(max(report.at - _FLEET_S, first_run), report.at - 2 * longest_s)
    sampled = [signal for signal in signals if len(signal.series)]
    slowest_s = max((signal.step_s for signal in sampled), default=0)
    wanted = report.at - max(_SERVICE_S, 2 * longest_s, _LEAST_SAMPLES * slowest_s)
    oldest = min((float(signal.series.times[0]) for signal in sampled), default=wanted)
    return min(max(wanted, oldest), report.at - longest_s)


def _with_drawings(panel: Panel, charts: Iterable[Chart], fleet: Fleet | None) -> Panel:
    if fleet:
        charts = (Chart(series, ()) for series in skill_series(fleet, panel.span[1]))
    charts = [chart.within(panel.span) for chart in charts]
    charts = [chart for chart in charts if len(chart.series)]
    if fleet is None:
        return replace(panel, charts=charts)
    # A skill's series are named `skill/measure`, and are shaded wherever the skill is.
    marks, shown = list(panel.marks), []
    for chart in charts:
        name = chart.series.name
        skill = name.rpartition("/")[0]
        its_marks = [replace(mark, subject=name) for mark in panel.marks if mark.subject == skill]
        if skill in panel.skills and len(chart.series) >= _LEAST_RUNS:
            marks += its_marks
            shown.append(chart)
    return replace(panel, charts=shown, marks=marks, runs=fleet.runs)


def _findings(report: Report) -> list[Line]:
    """A line for each finding, by incident, under one that says what joins several."""
    by_subject = {finding.subject: finding for finding in report.findings}
    lines = []
    for incident in report.incidents:
        if len(incident.subjects) > 1:
            tag = f"one incident, {counted(len(incident.subjects), 'finding')}"
            lines.append(Line(incident.title, tag, incident.cause))
        for subject in incident.subjects:
            line = _finding(by_subject[subject], incident.cause)
            lines.append(replace(line, inner=len(incident.subjects) > 1))
    return lines


def _finding(finding: Anomaly, shared_cause: str) -> Line:
    sentences = [finding.evidence]
    sentences += [f"Error: {finding.cause}"] if finding.cause not in ("", shared_cause) else []
    sentences += [f"Action: {finding.action}"] if finding.action else []
    text = " ".join(sentence.rstrip(".") + "." for sentence in sentences)
    return Line(finding.subject, f"{finding.kind}, {finding.severity}", text, finding.severity)


def _context(context: Anomaly) -> Line:
    muted = context.why == "chronic"
    text = context.evidence + (f'; known chronic: "{context.entry}"' if muted else "")
    return Line(context.subject, _WHY.get(context.why, context.why), text, "muted" if muted else "")


def _episode(episode: Episode) -> Line:
    lasted = "still open" if episode.end is None else f"for {age(episode.end - episode.start)}"
    text = f"{iso(episode.start)}, {lasted}: {episode.evidence.rstrip('.')}."
    return Line(first_few(episode.subjects, 1), episode.kind, text, "finding")
