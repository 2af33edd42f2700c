"""Panels as HTML."""

import html
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.util import find_spec

from twogate.errors import missing_extra
from twogate.outputs.html.panels import MOST_CHARTS, MOST_SKILLS, Chart, Line, Mark, Panel
from twogate.outputs.html.style import STYLE
from twogate.text import counted, one_line

_MOST_LINES = 200
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_LEGEND = {
    "value": "value",
    "band": "usual band",
    "threshold": "hard threshold",
    "success": "success",
    "partial": "partial",
    "failed": "failed",
    "cancelled": "cancelled",
    "finding": "finding",
    "muted": "muted as chronic",
    "window": "start of the checked window",
}

Marks = Mapping[str, list[Mark]]


def render_page(panels: Sequence[Panel]) -> str:
    if find_spec("matplotlib") is None:
        raise missing_extra("--format html", "html")
    title = ", ".join(f"{panel.title}: {panel.headline}" for panel in panels)
    page = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<link rel="icon" href="data:,">',
        f"<title>{_text(one_line(title, 120) or 'twogate')}</title>",
        f"<style>{STYLE}</style>\n</head>\n<body>",
        _contents(panels) if len(panels) > 1 else "",
        *(_panel(panel, f"panel-{index}") for index, panel in enumerate(panels)),
        "" if panels else "<section>Nothing could be checked.</section>",
        "<footer>Made by twogate. All times are UTC.</footer>\n</body>\n</html>",
    ]
    # As ASCII, the page survives whatever encoding the shell redirects it in.
    return "\n".join(filter(None, page)).encode("ascii", "xmlcharrefreplace").decode()


def _contents(panels: Sequence[Panel]) -> str:
    links = [
        f'<span><a href="#panel-{index}">{_text(panel.title)}</a> {_verdict(panel)}</span>'
        for index, panel in enumerate(panels)
    ]
    return f"<nav>{''.join(links)}</nav>"


def _panel(panel: Panel, key: str) -> str:
    marks: dict[str, list[Mark]] = defaultdict(list)
    for mark in panel.marks:
        marks[mark.subject].append(mark)
    parts = [
        f'<section id="{key}"><header><h1>{_text(panel.title)}</h1>{_verdict(panel)}',
        f'<p class="about">{_text(panel.about)}</p></header>',
        *(f'<p class="warning">{_text(warning)}</p>' for warning in panel.warnings),
        *(_list(title, lines) for title, lines in panel.above.items()),
        _timeline(panel, marks, key) if panel.skills else "",
        _charts(panel, marks, key) if panel.charts else "",
        *(_list(title, lines) for title, lines in panel.below.items()),
        "</section>",
    ]
    return "\n".join(filter(None, parts))


def _list(title: str, lines: Sequence[Line]) -> str:
    rows = [
        ('<li class="inner">' if line.inner else "<li>")
        + f"<b>{_text(line.subject)}</b> {_tag(line.tag, line.tone)} {_text(line.text)}</li>"
        for line in lines[:_MOST_LINES]
    ]
    more = _more(len(lines), len(rows), "row", "--format json has them all")
    return f"<h2>{_text(title)}</h2>\n<ul>{''.join(rows)}</ul>{more}" if rows else ""


def _charts(panel: Panel, marks: Marks, key: str) -> str:
    from twogate.outputs.html.drawing import metric_svg

    def urgency(chart: Chart) -> tuple[int, bool]:
        return _urgency(marks[chart.series.name]), chart.series.metric.role != "impact"

    figures = []
    for index, chart in enumerate(sorted(panel.charts, key=urgency)[:MOST_CHARTS]):
        name = chart.series.name
        svg = metric_svg(chart, marks[name], panel.span, panel.window_start, f"{key}-{index}")
        caption = f"<figcaption><b>{_text(name)}</b> <span>{_details(chart)}</span></figcaption>"
        figures.append(f"<figure>{caption}{_drawing(svg, f'{name} over its band')}</figure>")
    drawn = "\n".join(figures)
    more = _more(len(panel.charts), len(figures), "metric", "those with findings come first")
    return f"<h2>Metrics</h2>{_legend(drawn)}\n{drawn}{more}"


def _timeline(panel: Panel, marks: Marks, key: str) -> str:
    from twogate.outputs.html.drawing import timeline_svg

    shown = sorted(panel.skills, key=lambda skill: _urgency(marks[skill]))[:MOST_SKILLS]
    skills = {skill: panel.skills[skill] for skill in shown}
    svg = timeline_svg(skills, panel.runs, panel.marks, panel.span, f"{key}-runs")
    more = _more(len(panel.skills), len(shown), "skill", "those with findings come first")
    return f"<h2>Runs</h2>{_legend(svg)}\n<figure>{_drawing(svg, 'Runs by skill')}</figure>{more}"


def _urgency(marks: Sequence[Mark]) -> int:
    return min((int(mark.muted) for mark in marks), default=2)


def _details(chart: Chart) -> str:
    metric = chart.series.metric
    limits = [f"hard threshold {condition}" for condition in chart.thresholds]
    return _text(" · ".join(filter(None, [metric.unit, metric.role, *limits])))


def _drawing(svg: str, label: str) -> str:
    return f'<div class="drawing" role="img" aria-label="{_text(label)}">{svg}</div>'


def _legend(drawn: str) -> str:
    keys = [
        f'<span><i class="{part}"></i>{meaning}</span>'
        for part, meaning in _LEGEND.items()
        if f'<g class="{part}"' in drawn
    ]
    return f'<p class="legend">{"".join(keys)}</p>'


def _more(total: int, shown: int, noun: str, remark: str) -> str:
    text = f"Showing {shown} of {counted(total, noun)}; {remark}."
    return f'<p class="more">{text}</p>' if total > shown else ""


def _verdict(panel: Panel) -> str:
    return _tag(panel.headline, panel.verdict)


def _tag(text: str, tone: str) -> str:
    return f'<span class="tag {_text(tone)}">{_text(text)}</span>' if text else ""


def _text(text: str) -> str:
    return html.escape(one_line(text))
