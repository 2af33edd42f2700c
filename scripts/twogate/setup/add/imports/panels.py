"""Adding a panel's query as a metric, with its meaning checked against the server's data."""

import re
from statistics import median

from twogate.model.kinds import WHOLES
from twogate.model.series import HARMFUL_SHARE
from twogate.setup.add.conventions import owner_of
from twogate.setup.add.imports.meaning import counts_refusals, described, part_of
from twogate.setup.add.imports.queries import Importer
from twogate.sources.guess import Draft
from twogate.sources.prometheus import promql

_RANGE = re.compile(r"\[(?:\d+[smhdw])+\]")
_OVERSHOOT = 1.01  # interpolated rates put a ratio slightly over its whole


def add_panel(importer: Importer, title: str, query: str, unit: str) -> None:
    """Adds one query of a dashboard, or says why it is left out."""

    def is_plumbing(name: str) -> bool:
        owner = owner_of(name, importer.conventions)
        return owner is not None and not owner.requests

    selectors = promql.selectors(query)
    if selectors and "[" not in query and all(_is_counter(importer, each) for each in selectors):
        query = promql.wrapped(query, lambda each: f"rate({each}[$step])")
        unit = unit if "/" in query else ""
    table = described(title, query, unit, is_plumbing)
    if len(set(ranges := _RANGE.findall(query))) == 1 and "role" not in table:
        # A share over 30 days would hide an outage, and then show it for a month.
        short = query.replace(ranges[0], "[$step]")
        quick = described(title, short, unit, is_plumbing)
        if not importer.catalog or importer.tried(str(quick["query"])):
            query, table = short, quick
    failures = [each for each in selectors if part_of(each) == "bad"]
    if table["query"] != query and (stranger := importer.stranger(query)):
        return importer.leave_out(title, f"the server has no {stranger}")
    if str(table["query"]).endswith(" or vector(0)") and importer.empty_selectors(query):
        table["query"] = f"sum({query}) or vector(0)"  # a series with new labels would have no band
    doubt = "" if "role" in table else _contradiction(importer, table)
    if doubt:
        table = {key: table[key] for key in table if key != "limit"} | {"role": "context"}
        table |= {"kind": "resource"} if table["kind"] == "capacity" else {}
    is_felt = table["kind"] in ("errors", "latency", "availability") and "role" in table
    count = len(importer.plan.metrics)
    name = importer.add(title, table)
    if len(importer.plan.metrics) > count:
        importer.awaited += [each for one in failures for each in importer.empty_selectors(one)]
        if doubt or is_felt:
            importer.doubtful.append(f"{name} ({doubt or table['kind']})")


def _is_counter(importer: Importer, selector: str) -> bool:
    if importer.catalog:
        return importer.catalog.is_counter(selector)
    return promql.split_selector(selector)[0].endswith(("_total", "_seconds_sum", "_seconds_count"))


def _contradiction(importer: Importer, table: Draft) -> str:
    """How the last day's values contradict what a share was taken for; empty if they do not."""
    query, whole = str(table["query"]), WHOLES.get(str(table.get("unit")))
    if table["kind"] == "errors" and not whole and counts_refusals(query):
        return "it counts more than the server's faults"
    found = importer.tried(query)
    if not whole or isinstance(found, str) or not found:
        return ""
    usual = [median(values) / whole for _, _, values in found]
    if min(usual) < 0 or max(usual) > _OVERSHOOT:
        return "its values are no share"
    failing = 1 - min(usual) if table["kind"] == "availability" else max(usual)
    is_usual = failing > HARMFUL_SHARE / 2 and counts_refusals(query)
    return f"it counts {failing:.0%} of ordinary requests as failed" if is_usual else ""
