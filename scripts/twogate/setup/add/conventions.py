"""Reading the conventions: what known libraries and exporters publish, and what to watch of it."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib.resources import files
from typing import Any

from twogate.base.markdown import Document
from twogate.base.reading import read_text, shown
from twogate.base.settings import Settings
from twogate.base.toml_blocks import read_toml, toml_fences
from twogate.home.locate import Home
from twogate.model.kinds import KINDS
from twogate.model.series import METRIC_KEYS
from twogate.sources.prometheus.promql import selectors, split_selector

_USUAL = "usual"  # the table of defaults, which is no convention itself
_LISTS = {"component", "namespace", "route", "probes", "version", "failed"}
_LISTS |= {"requests", "duration", "only", "owns", "address", "needs"}
_WORDS = ("title", "protocol", "prefix", "duration_unit", "succeeded")
_TABLES = {
    "metric": METRIC_KEYS,
    "calls": {"series", "caller", "callee"},
    "changes": {"query", "component", "label", "what", "kind"},
}


@dataclass(frozen=True)
class Convention:
    """The names that one library or exporter uses. docs/adding.md explains each field."""

    key: str
    title: str
    protocol: str
    prefix: str
    duration_unit: str
    succeeded: str
    exporter: bool
    edge: bool
    component: tuple[str, ...]
    namespace: tuple[str, ...]
    route: tuple[str, ...]
    probes: tuple[str, ...]
    version: tuple[str, ...]
    failed: tuple[str, ...]
    requests: tuple[str, ...]
    duration: tuple[str, ...]
    only: tuple[str, ...]
    owns: tuple[str, ...]
    address: tuple[str, ...]
    needs: tuple[str, ...]
    metric: tuple[Settings, ...]
    calls: tuple[Settings, ...]
    changes: tuple[Settings, ...]


def read_conventions(home: Home) -> list[Convention]:
    """The home's own conventions, and then ours. A table with one of our names amends ours."""
    ours = Settings(tomllib.loads(files(__package__).joinpath("conventions.toml").read_text()))
    own, path = Settings(), home.root / "references" / "conventions.md"
    if path.exists():
        document = Document(read_text(path), shown(path))
        own = read_toml(document, toml_fences(document))
    keys = [*(key for key in own.values if key not in ours), *ours.values]
    tables = {
        key: own.table(key).overlaid(ours.table(key)).overlaid(own.table(key)) for key in keys
    }
    defaults = tables[_USUAL].only(*set(tables[_USUAL].values) - {"owns"})
    return [_convention(key, table, defaults) for key, table in tables.items()]


def owner_of(name: str, conventions: Sequence[Convention]) -> Convention | None:
    """The convention that a metric belongs to, if any claims it."""
    plain = name.replace(".", "_")
    return next((c for c in conventions if any(fnmatchcase(plain, p) for p in c.owns)), None)


def _convention(key: str, written: Settings, defaults: Settings) -> Convention:
    written.allow([*_LISTS, *_WORDS, *_TABLES, "exporter", "edge"])
    table = written.overlaid(defaults).overlaid(written)
    for name, keys in _TABLES.items():
        for each in table.tables(name):
            each.allow(keys)
            if name == "metric":
                each.choice("kind", list(KINDS), "other")
            if name != "calls" and not all(
                map(selectors, each.texts("query") or [each.text("query")])
            ):
                raise each.error("query", "the query names no metric", "Write it in PromQL.")
    for choice in table.texts("failed"):
        if not all(split_selector(f"{{{each}}}")[1] for each in choice.split(" or ")):
            remedy = """Write, for example, failed = ['code=~"5.."']."""
            raise table.error("failed", f"'{choice}' is not a label matcher", remedy)
    for pattern in table.texts("probes"):
        try:
            re.compile(pattern)
        except re.error as error:
            raise table.error(
                "probes", f"'{pattern}' is no pattern: {error}", "Correct it."
            ) from None
    lists: dict[str, Any] = {name: table.texts(name) for name in _LISTS}
    words: dict[str, Any] = {name: table.text(name, key * (name == "title")) for name in _WORDS}
    lists["only"] = lists["only"] or ("",)
    return Convention(
        key=key,
        exporter=table.flag("exporter"),
        edge=table.flag("edge"),
        **(lists | words),
        metric=_one_for_each_query(table.tables("metric")),
        calls=table.tables("calls"),
        changes=_one_for_each_query(table.tables("changes")),
    )


def _one_for_each_query(tables: Sequence[Settings]) -> tuple[Settings, ...]:
    return tuple(
        table.overlaid(Settings({"query": query}))
        for table in tables
        for query in table.texts("query")
    )
