"""Checks and backtests as one HTML page."""

from collections.abc import Sequence

from twogate.analysis.rules import Rules
from twogate.analysis.verdict import Report
from twogate.outputs.html import render_page
from twogate.outputs.html.contents import backtest_panel, check_panel
from twogate.outputs.html.panels import Chart, Panel
from twogate.workflows.backtest import Replay
from twogate.workflows.check import Checked
from twogate.workflows.living import read_living


def check_page(checked: Sequence[Checked | Report]) -> str:
    """A bare report is that of a target which could not even be found."""
    return render_page(
        [
            check_panel(each, (), None, Rules())
            if isinstance(each, Report)
            else check_panel(each.report, each.signals, each.fleet, each.rules)
            for each in checked
        ]
    )


def backtest_page(replays: Sequence[Replay]) -> str:
    return render_page([*map(_replay_panel, replays)])


def _replay_panel(replay: Replay) -> Panel:
    rules = read_living(replay.target.home).rules(replay.target)
    charts = [
        Chart(
            series,
            [(day.start, day.baselines.get(series.name)) for day in replay.days],
            [rule.condition for rule in rules.thresholds_for(series.name)],
        )
        for series in replay.series
    ]
    span = replay.start, replay.end
    return backtest_panel(
        replay.target.name, span, replay.timeline, charts, replay.fleet, replay.notes
    )
