"""The page as the commands print it, opened in a real browser."""

import json
import sys
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from examples.generate import store_healthcheck, write_store
from support import run
from support.browser import chromium
from twogate.base.times import DAY, HOUR, iso, parse_time
from twogate.investigate.html.call_graph import call_graph_svg
from twogate.investigate.html.panels import MOST_CHARTS
from twogate.model.report import SEVERITIES

pytest.importorskip("matplotlib")

AT = parse_time("2026-03-16T12:00:00Z")
TIMES = np.arange(AT - 8 * DAY, AT + 1, 600)
HOSTILE = (
    "<img src=x onerror=alert(1)></svg><script>document.title='x'</script> $\\frac{$ 名前 &lt;"
)
CHRONIC = """# Known chronic

## Noon export

- **Match:** web / queue
- **Pattern:** The queue fills while the export runs.
- **Root cause:** The export.
- **Verified:** 2026-03-02
- **Not actionable unless:** > 900
"""
# The box of the first element that matches, in the figure with this caption.
BOX = """
const figure = [...document.querySelectorAll('figure')].find(
  each => each.querySelector('b')?.textContent === arguments[0]);
return figure.querySelector(arguments[1])?.getBoundingClientRect().toJSON();
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as driver:
        yield driver


def steady(spike_from=np.inf, spike_until=np.inf):
    values = np.random.default_rng(1).normal(100, 2, len(TIMES))
    return np.where((spike_from <= TIMES) & (spike_until > TIMES), 300, values)


def write_metrics(columns):
    rows = zip(map(iso, TIMES), *columns.values(), strict=True)
    lines = [["timestamp", *columns], *rows]
    Path("web.csv").write_text("".join(",".join(map(str, r)) + "\n" for r in lines), "utf-8")


def write_runs(broken):
    rows = [
        {"skill": skill, "ts": iso(AT - 6 * HOUR * ago), "status": "success"}
        | ({"status": "failed", "error": HOSTILE} if skill == broken and ago < 5 else {})
        for ago in range(40, 0, -1)
        for skill in ("digest", broken)
    ]
    Path("runs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def visit(browser, *arguments, code):
    Path("page.html").write_text(run(*arguments, "--format", "html", code=code).stdout, "ascii")
    browser.get(Path("page.html").resolve().as_uri())
    assert browser.get_log("browser") == []  # nothing failed to load, and nothing was blocked
    assert count(browser, "script, img, iframe") == 0
    return browser.execute_script("return document.body.innerText")


def count(browser, selector):
    return browser.execute_script("return document.querySelectorAll(arguments[0]).length", selector)


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)"
    return browser.execute_script(script, selector)


def box(browser, subject, part):
    return browser.execute_script(BOX, subject, f"svg .{part}")


def test_a_finding_is_told_and_drawn_above_its_band_where_it_happened(browser):
    write_metrics({"calm": steady(), "p99_ms": steady(AT - HOUR)})
    text = visit(browser, "check", "web.csv", "--at", iso(AT), code=1)
    assert "1 finding" in text
    assert "above its band (300" in text
    assert texts(browser, "figcaption b") == ["p99_ms", "calm"]
    line, band, shade = (box(browser, "p99_ms", part) for part in ("value", "band", "finding"))
    assert line["top"] < band["top"] - 50
    assert shade["right"] == pytest.approx(line["right"], abs=2)
    assert shade["width"] == pytest.approx(line["width"] / 3, abs=2)
    assert box(browser, "calm", "finding") is None


def test_a_muted_period_and_a_threshold_are_marked(browser, home):
    write_metrics({"queue": steady(AT - HOUR)})
    (home / "references" / "known-chronic.md").write_text(CHRONIC)
    (home / "references" / "baselines.md").write_text(
        "## Hard thresholds\n\n| Healthcheck | Subject | Actionable when |\n|---|---|---|\n"
        "| web | queue | > 400 |\n"
    )
    text = visit(browser, "check", "web.csv", "--at", iso(AT), code=0)
    assert "Noon export" in text
    assert box(browser, "queue", "muted")["width"] > 10
    assert box(browser, "queue", "finding") is None
    assert box(browser, "queue", "threshold")["top"] < box(browser, "queue", "value")["top"]


def test_charts_are_capped_with_findings_first_and_the_page_says_so(browser):
    write_metrics({**{f"m{i}": steady() for i in range(MOST_CHARTS)}, "last": steady(AT - HOUR)})
    text = visit(browser, "check", "web.csv", "--at", iso(AT - DAY), code=0)
    assert f"Showing {MOST_CHARTS} of {MOST_CHARTS + 1} metrics" in text
    visit(browser, "check", "web.csv", "--at", iso(AT), code=1)
    assert texts(browser, "figcaption b")[0] == "last"
    ids = browser.execute_script("return [...document.querySelectorAll('[id]')].map(e => e.id)")
    assert len(ids) == len(set(ids))


def test_old_data_is_unknown_and_never_healthy(browser):
    write_metrics({"p99_ms": steady()})
    text = visit(browser, "check", "web.csv", "--at", iso(AT + 60 * DAY), code=3)
    assert "unknown" in text and iso(AT) in text
    assert "healthy" not in text


def test_a_hostile_name_and_extreme_values_are_only_drawn(browser):
    write_metrics({HOSTILE: steady(AT - HOUR), "huge": steady() * 1e305, "zero": steady() * 0})
    visit(browser, "check", "web.csv", "--at", iso(AT), code=1)
    assert set(texts(browser, "figcaption b")) == {HOSTILE, "huge", "zero"}


def test_a_fleet_has_a_timeline_whose_colours_match_its_legend(browser):
    write_runs("<b>$\\x$ 名前")
    visit(browser, "check", "runs.jsonl", "--at", iso(AT), code=1)
    assert {"<b>$\\x$ 名前", "digest", "HEALTHY"} <= set(texts(browser, "svg text"))
    assert (count(browser, "svg .failed use"), count(browser, "svg .success use")) == (4, 76)
    colours = """
    const style = selector => getComputedStyle(document.querySelector(selector));
    return [style('svg .failed use').stroke, style('i.failed').backgroundColor];
    """
    tick, key = browser.execute_script(colours)
    assert tick == key
    assert count(browser, "svg defs path[style]") == 0


def test_a_backtest_shades_its_incident_and_has_no_band_before_one_was_learned(browser):
    write_metrics({"p99_ms": steady(AT - 2 * DAY, AT - 2 * DAY + HOUR)})
    write_runs("prices")
    text = visit(browser, "backtest", "web.csv", "runs.jsonl", code=0)
    assert texts(browser, "h1 + .tag") == ["1 incident", "1 incident"]
    assert "2026-03-14T12:" in text
    line, band, shade = (box(browser, "p99_ms", part) for part in ("value", "band", "finding"))
    assert band["left"] > line["left"] + line["width"] / 20
    assert shade["left"] == pytest.approx(line["left"] + line["width"] * 6 / 8, abs=5)
    assert count(browser, "svg .failed use") == 4


def test_the_same_check_gives_the_same_bytes():
    write_metrics({"p99_ms": steady()})
    arguments = "check", "web.csv", "--at", iso(AT), "--format", "html"
    assert run(*arguments, code=0).stdout == run(*arguments, code=0).stdout


def test_without_matplotlib_the_install_command_is_given(monkeypatch):
    write_metrics({"p99_ms": steady()})
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "[html]" in run("check", "web.csv", "--at", iso(AT), "--format", "html", code=2).stderr


@pytest.fixture
def store(home):
    """The demo's system. Billing's deploy fails a day before AT, and the database at AT."""
    write_store(home / "data", int(AT))
    (home / "healthchecks" / "store.md").write_text(store_healthcheck())
    run("refresh", "--at", iso(AT - 30 * HOUR), code=0)


def test_the_page_opens_with_the_cause_its_charts_and_its_change(browser, store):
    text = visit(browser, "check", "--at", iso(AT - DAY), code=1)
    assert text.index("Likely cause: billing, just after a change") < text.index("CHARTS")
    first = texts(browser, "figcaption b")[0]
    assert first.startswith("billing/")
    assert texts(browser, ".calls .culprit") == ["billing"]
    assert "web" in texts(browser, ".calls g.hurt")
    line, shade, change = (box(browser, first, part) for part in ("value", "finding", "change"))
    assert shade["width"] > line["width"] / 5
    assert line["left"] < change["left"] <= shade["left"] + 1
    close, longer = browser.execute_script(
        "document.querySelector('figure details').open = true;"
        "return [...document.querySelector('figure').querySelectorAll('svg .finding')]"
        ".map(each => each.getBoundingClientRect().width)"
    )
    assert 0 < longer < close / 5


def test_another_components_deploy_is_listed_but_not_marked_on_the_culprit(browser, store):
    text = visit(browser, "check", "--at", iso(AT), code=1)
    first = texts(browser, "figcaption b")[0]
    assert first.startswith(texts(browser, ".calls .culprit")[0] + "/")
    assert box(browser, first, "change") is None
    assert "search: " in text.partition("CHANGES NEARBY")[2]


@pytest.mark.parametrize(
    "arguments",
    [
        ("store", "web/latency_ms"),
        ("data/store.csv", "--since", iso(AT - 1200), "--calls", "data/calls.csv"),
    ],
)
def test_explain_gets_the_same_page(browser, store, arguments):
    visit(browser, "check", "--at", iso(AT), code=1)
    [culprit] = texts(browser, ".calls .culprit")
    assert "CAUSE" in visit(browser, "explain", *arguments, "--at", iso(AT), code=0)
    assert texts(browser, "figcaption b")[0].startswith(f"{culprit}/")
    assert culprit in texts(browser, ".calls :is(.culprit, .suspect)")


def test_a_subject_that_is_well_is_explained_with_its_chart_and_no_cause(browser, store):
    text = visit(browser, "explain", "store", "web/latency_ms", "--at", iso(AT - 5 * HOUR), code=0)
    assert (texts(browser, "figcaption b"), "CAUSE" in text) == (["web/latency_ms"], False)


def test_each_severity_looks_different(browser):
    write_metrics({"p99_ms": steady(AT - HOUR)})
    visit(browser, "check", "web.csv", "--at", iso(AT), code=1)
    looks = """const tag = document.querySelector('.incident .tag');
    return arguments[0].map(name => { tag.className = 'tag ' + name;
      const style = getComputedStyle(tag); return style.color + style.backgroundColor; })"""
    assert len(set(browser.execute_script(looks, SEVERITIES))) == len(SEVERITIES)


NAMES = st.sampled_from([*(f"service-{n}" for n in range(20)), "<b>&"])


@given(st.lists(st.tuples(NAMES, NAMES).filter(lambda call: call[0] != call[1]), min_size=1))
def test_any_call_graph_is_small_holds_its_culprit_and_has_no_box_on_another(calls):
    svg = ElementTree.fromstring(call_graph_svg(calls, {calls[-1][1]: "culprit"}))
    assert svg.find("g[@class='culprit']/text").text == calls[-1][1]
    boxes = sorted([float(r.get(key)) for key in ("y", "x", "width")] for r in svg.iter("rect"))
    assert len(boxes) <= 14
    assert all(a[0] != b[0] or a[1] + a[2] < b[1] for a, b in pairwise(boxes))
