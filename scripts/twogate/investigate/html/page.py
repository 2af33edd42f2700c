"""Panels as one self-contained HTML page: no script, and nothing fetched.

`page.html` is its template. The functions here choose and draw what the template sets out.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.resources import files
from importlib.util import find_spec
from typing import NamedTuple

from twogate.base.errors import missing_extra
from twogate.base.text import counted, one_line
from twogate.investigate.html.call_graph import call_graph_svg
from twogate.investigate.html.panels import (
    MOST_CHARTS,
    MOST_SKILLS,
    UNITS_ON_TICKS,
    Chart,
    Line,
    Mark,
    Panel,
    Story,
)
from twogate.judge.causes.wording import series_name
from twogate.model.components import labels_of
from twogate.model.report import Incident, Suspect


class Drawn(NamedTuple):
    """A chart as SVG, with its caption."""

    name: str
    title: str
    details: str
    svg: str
    longer_svg: str = ""


def render_page(panels: Sequence[Panel], stories: Sequence[Story] = ()) -> str:
    if not (find_spec("matplotlib") and find_spec("jinja2")):
        raise missing_extra("--format html", "html")
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (files(__package__) / name).read_text()),
        autoescape=True,
        finalize=lambda value: one_line(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    helpers = (counted, opening, suspect_lines, rival_lines, call_graph)
    environment.globals |= {f.__name__: f for f in (*helpers, story_charts, panel_charts, timeline)}
    titles = [f"{panel.title}: {panel.headline}" for panel in panels]
    title = ", ".join([*(story.headline for story in stories[:1]), *titles])
    page = environment.get_template("page.html").render(
        title=one_line(title, 120) or "twogate",
        panels=panels,
        stories=stories,
        most_charts=MOST_CHARTS,
        most_skills=MOST_SKILLS,
    )
    # As ASCII, the page survives whatever encoding the shell redirects it in.
    return page.strip().encode("ascii", "xmlcharrefreplace").decode()


def opening(story: Story) -> tuple[str, str]:
    """A story's heading and the sentence under it. A likely cause comes before the symptom."""
    if story.incident and story.incident.confidence == "likely":
        return story.incident.cause_text.rstrip("."), f"{story.headline}."
    return story.headline.rstrip("."), story.incident.cause_text if story.incident else ""


def suspect_lines(incident: Incident) -> list[Line]:
    is_ranked = incident.confidence != "likely" and not incident.cause
    return [
        Line(suspect.component, f"suspect {rank}" if is_ranked else "", suspect.evidence)
        for rank, suspect in enumerate(_shown_suspects(incident), 1)
    ]


def rival_lines(incident: Incident) -> list[Line]:
    return [Line(names, "", why) for names, why in incident.rivals]


def call_graph(story: Story, incident: Incident) -> str:
    first = "culprit" if incident.confidence == "likely" else "suspect"
    states = {suspect.component: first for suspect in _shown_suspects(incident)}
    for state, names in (("hurt", incident.components), ("unseen", story.unseen)):
        states |= {name: state for name in names if name not in states}
    return call_graph_svg(story.calls, states)


def story_charts(story: Story, key: str) -> list[Drawn]:
    """Each figure close around the incident, and over a longer time if there is much more."""
    from twogate.investigate.html.drawing import metric_svg

    narrow, drawn, spans = len(story.figures) > 1, [], {"": story.span}
    if story.long_span[1] - story.long_span[0] > 1.5 * (story.span[1] - story.span[0]):
        spans["-all"] = story.long_span
    for index, figure in enumerate(story.figures):
        chart, marks = figure.chart, figure.marks
        began = story.incident.start if story.incident and not marks else None
        svgs = [
            metric_svg(chart.within(span), marks, span, f"{key}-{index}{ending}", began, narrow)
            for ending, span in spans.items()
        ]
        drawn.append(Drawn(*_caption(chart, figure.remark), *svgs))
    return drawn


def panel_charts(panel: Panel, key: str) -> list[Drawn]:
    """The panel's most urgent charts: findings, then muted ones, then what users feel."""
    from twogate.investigate.html.drawing import metric_svg

    marks = _marks(panel)

    def urgency(chart: Chart) -> tuple[int, bool]:
        return _urgency(marks[chart.series.name]), chart.series.metric.role != "impact"

    return [
        Drawn(
            *_caption(chart),
            metric_svg(
                chart, marks[chart.series.name], panel.span, f"{key}-{n}", panel.window_start
            ),
        )
        for n, chart in enumerate(sorted(panel.charts, key=urgency)[: panel.most_charts])
    ]


def timeline(panel: Panel, key: str) -> str:
    from twogate.investigate.html.drawing import timeline_svg

    marks = _marks(panel)
    shown = sorted(panel.skills, key=lambda skill: _urgency(marks[skill]))[:MOST_SKILLS]
    skills = {skill: panel.skills[skill] for skill in shown}
    return timeline_svg(skills, panel.runs, panel.marks, panel.span, f"{key}-runs")


def _shown_suspects(incident: Incident) -> Sequence[Suspect]:
    return incident.suspects[: 1 if incident.confidence == "likely" else 3]


def _marks(panel: Panel) -> Mapping[str, list[Mark]]:
    marks: dict[str, list[Mark]] = defaultdict(list)
    for mark in panel.marks:
        marks[mark.subject].append(mark)
    return marks


def _urgency(marks: Sequence[Mark]) -> int:
    return min((int(mark.muted) for mark in marks), default=2)


def _caption(chart: Chart, remark: str = "") -> tuple[str, str, str]:
    """A chart's series, its short title, and the details beside that."""
    metric, name, component = chart.series.metric, chart.series.name, chart.series.component
    limits = [f"hard threshold {condition}" for condition in chart.thresholds]
    unit = "" if metric.unit in UNITS_ON_TICKS else metric.unit
    is_long = component and labels_of(name)
    title = f"{component}: {series_name(name, component)}" if is_long else name
    return name, title, " · ".join(filter(None, [unit, remark or metric.role, *limits]))
