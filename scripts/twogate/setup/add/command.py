"""Starting to watch something: a new healthcheck, or more metrics in an old one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from twogate import sources
from twogate.base.errors import InputError, did_you_mean
from twogate.base.markdown import Edit
from twogate.base.reading import read_text, shown
from twogate.base.secrets import mask
from twogate.base.settings import Settings
from twogate.base.writing import Writer
from twogate.home.baselines import layout
from twogate.home.baselines.reading import BaselinesFile
from twogate.home.files import edit_baselines, read_home_files
from twogate.home.healthcheck import parse_healthcheck
from twogate.home.locate import Home
from twogate.home.targets import Target, located
from twogate.model.series import Healthcheck
from twogate.monitor.refresh import refresh
from twogate.monitor.refresh_report import Refreshed
from twogate.setup.add.conventions import read_conventions
from twogate.setup.add.draft import Plan, Section, extended_healthcheck, new_healthcheck
from twogate.setup.add.imports import NothingToImportError, import_documents, read_documents
from twogate.setup.add.imports.queries import Importer
from twogate.setup.add.system import Survey
from twogate.sources.backend import series_name
from twogate.sources.guess import Draft, component_setting
from twogate.sources.prometheus.catalog import Catalog
from twogate.sources.prometheus.source import Prometheus
from twogate.sources.urls import source_table

_GITHUB = ("https://github.com/", "github:")


@dataclass(frozen=True)
class Added:
    healthcheck: Healthcheck
    plan: Plan
    is_new: bool = True


def add(home: Home, name: str, given: Sequence[str], at: float, writer: Writer) -> Added:
    """Write a healthcheck from a look at a source, or from a team's files and their Prometheus.

    Nothing is written if that look fails.
    """
    if name.startswith("_") or "@" in name:
        raise InputError(
            f"'{name}' cannot be a healthcheck's name", "Leave out '@' and a first '_'."
        )
    read, barren = {}, []
    for source in given:
        try:
            read[source] = read_documents(source)
        except NothingToImportError as error:  # as a glob over a folder of manifests will find
            barren.append(error)
    documents = [document for each in read.values() for document in each]
    if barren and not documents:
        raise barren[0]
    tables = {mask(source): _table_for(source, home) for source in read if not read[source]}
    if len(tables) > 1 or (documents and any(t["type"] != "prometheus" for t in tables.values())):
        remedy = (
            "Give one source; or dashboards, alert rules and objectives with one Prometheus URL."
        )
        raise InputError(f"{list(tables)[-1]} cannot be added with the others", remedy)
    if documents:
        added = _import(home, name, documents, next(iter(tables.values()), None), at, writer)
        added.plan.left_out += [f"{each.where}: it {each.problem}." for each in barren]
        return added
    ((where, table),) = tables.items()
    _refuse_existing(home, name, writer.read(home.healthcheck(name)))
    probe = Healthcheck(name, home.root, Settings(table, where))
    if sources.is_fleet(probe):
        sources.fleet_source(probe).read(at)
        return _create(home, name, table, Plan(), writer)
    if probe.source_type == "prometheus":
        plan = Survey(Catalog(Prometheus(probe), at), read_conventions(home)).plan()
    else:
        metrics = sources.metric_source(probe).discover(at)
        plan = Plan([Section(metrics=[_with_component(each, table) for each in metrics])])
    if not plan.metrics:
        remedy = "See that it has recent data, or copy one of healthchecks/_*.md and edit it."
        raise InputError(f"{where} offers no metric to watch", remedy)
    if not any("component" in each for each in plan.metrics):
        table = {**table, "component": name}
    return _create(home, name, table, plan, writer)


def _with_component(metric: Draft, source: Mapping[str, Any]) -> Draft:
    """The table, with the component that CloudWatch's dimensions or Datadog's scope name."""
    labels: Any = metric.get("dimensions") or source.get("dimensions")
    labels = labels or dict(re.findall(r"([^,:]+):([^,]+)", source.get("scope", "")))
    open_labels = [label for label, value in labels.items() if value == "*"]
    component = component_setting(series_name("", labels), labels.keys() - open_labels)
    component = component or (f"{{{open_labels[0]}}}" if open_labels else "")
    return {"component": component, **metric} if component else metric


def _create(home: Home, name: str, source: Draft, plan: Plan, writer: Writer) -> Added:
    path, text = home.healthcheck(name), new_healthcheck(name, source, plan.sections)
    healthcheck = parse_healthcheck(text, name, f"the draft of {name}", home.root)

    def create(existing: str) -> str:
        _refuse_existing(home, name, existing)
        return text

    writer.update(path, create)
    return Added(healthcheck, plan)


def _refuse_existing(home: Home, name: str, existing: str) -> None:
    if existing:
        remedy = f"Edit it, add to it with `twogate watch {name} METRIC`, or choose another name."
        raise InputError("already exists", remedy, shown(home.healthcheck(name)))


def _import(
    home: Home,
    name: str,
    documents: Sequence[dict[str, Any]],
    source: Draft | None,
    at: float,
    writer: Writer,
) -> Added:
    """Imports into the healthcheck of this name if there is one, and else into a new one."""
    path = home.healthcheck(name)
    text = writer.read(path)
    old = parse_healthcheck(text, name, shown(path), home.root) if text else None
    url = old.source.text("url", "") if old else ""
    if old and (old.source_type != "prometheus" or (url and source and source["url"] != url)):
        raise InputError("already exists, for another source", "Choose another name.", shown(path))
    if old and source and not url:
        remedy = "Write the server's address there, and then give these files with no URL."
        raise old.source.error("url", "'url' is still empty", remedy)
    source = (dict(old.source.values) if url else None) if old else source or _only_server(home)
    probe = old or Healthcheck(name, home.root, Settings(source or {}, name))
    catalog = Catalog(Prometheus(probe), at) if source else None
    importer = Importer(catalog, probe.metrics, read_conventions(home))
    import_documents(documents, importer)
    plan = importer.plan
    if not plan.metrics and not (old and not plan.left_out) and not plan.thresholds:
        reasons = " ".join(plan.left_out[:3]) or "They hold no Prometheus query."
        raise InputError("nothing in those files can be watched", reasons)
    if plan.thresholds:
        read_home_files(home, writer).baselines.validate()  # before the first of two writes
    if not source:
        plan.advice.append(
            "No Prometheus URL was given, so the queries were not tried. Fill in `url` in the "
            "healthcheck."
        )
    if old:
        writer.update(path, lambda now: extended_healthcheck(now, shown(path), plan.sections))
        added = Added(old, plan, is_new=False)
    else:
        added = _create(home, name, source or {"type": "prometheus", "url": ""}, plan, writer)
    if plan.thresholds:
        edit_baselines(home, writer, lambda file: _threshold_rows(file, name, plan))
    return added


def _only_server(home: Home) -> Draft | None:
    """The `[source]` of this home's Prometheus healthchecks, if they all use one server."""
    found: dict[str, Draft] = {}
    for name in home.names():
        path = home.healthcheck(name)
        source = parse_healthcheck(read_text(path), name, shown(path), home.root).source
        if source.text("type", "").lower() == "prometheus" and source.text("url", ""):
            keys = {"type", *Prometheus.source_keys} - {"match"}
            found[source.text("url")] = {k: v for k, v in source.values.items() if k in keys}
    return found.popitem()[1] if len(found) == 1 else None


def _threshold_rows(file: BaselinesFile, name: str, plan: Plan) -> list[Edit]:
    there = {(each.subject, each.condition) for each in file.thresholds if each.healthcheck == name}
    sheet = file.sheets(layout.THRESHOLDS)[-1]
    new = [each for each in dict.fromkeys(plan.thresholds) if each not in there]
    return [sheet.insert((name, subject, str(condition))) for subject, condition in new]


def watch(target: Target, table: Mapping[str, object], at: float, writer: Writer) -> Refreshed:
    """Add a `[[metric]]` and learn its band. With the source unreachable, nothing is added."""
    healthcheck, name = target.healthcheck, str(table["name"])
    if target.home is None or target.is_fleet:
        raise InputError(f"{target.name} is a fleet", "All of its skills are watched already.")
    path = target.home.healthcheck(healthcheck.name)
    tables = [*_implied_metrics(healthcheck, table, at), dict(table)]

    def parsed(text: str) -> Healthcheck:
        return parse_healthcheck(
            text, healthcheck.name, shown(path), healthcheck.root, healthcheck.env
        )

    def extended(text: str) -> str:
        if any(metric.name == name for metric in parsed(text).metrics):
            raise InputError(f"'{name}' is watched already", "Edit it there.", shown(path))
        return extended_healthcheck(text, shown(path), [Section(metrics=tables)])

    grown = parsed(extended(read_text(path)))
    needed = tuple(metric for metric in grown.metrics if metric.name == name)
    result = refresh(replace(target, healthcheck=replace(grown, metrics=needed)), at, writer, name)
    if not result.unreachable:
        writer.update(path, extended)
    return result


def _implied_metrics(
    healthcheck: Healthcheck, table: Mapping[str, object], at: float
) -> list[dict[str, object]]:
    """Tables for a file's other metrics, which were all watched while none was named."""
    if healthcheck.source_type != "file":
        return []
    offered = sources.metric_source(healthcheck).discover(at)
    columns = [str(metric.get("query", metric["name"])) for metric in offered]
    column = str(table.get("query", table["name"]))
    if column.lower() not in map(str.lower, columns + [str(m["name"]) for m in offered]):
        raise InputError(f"the file has no metric '{column}'", did_you_mean(column, columns))
    others = [metric for metric in offered if metric["name"] != table["name"]]
    kept = ("name", "query")
    return [] if healthcheck.metrics else [{k: m[k] for k in kept if k in m} for m in others]


def _table_for(source: str, home: Home) -> dict[str, object]:
    if source.startswith(_GITHUB):
        repository = source.removeprefix(_GITHUB[0]).removeprefix(_GITHUB[1])
        return {"type": "github-actions", "repo": repository.strip("/").removesuffix(".git")}
    if table := source_table(source, home.root):
        return table
    path = Path(source).expanduser()
    if not path.exists():
        if source in ("claude", "codex"):
            return {"type": source}
        raise InputError(
            f"'{source}' is neither a path nor a known kind of URL", "See `twogate add -h`."
        )
    kind, path = located(path.resolve())
    root = home.root.resolve()
    return {
        "type": kind,
        "path": (path.relative_to(root) if path.is_relative_to(root) else path).as_posix(),
    }
