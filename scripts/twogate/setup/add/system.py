"""Understanding a whole system from its Prometheus metrics, by the conventions that it follows."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from string import Template

from twogate.base.settings import Settings
from twogate.base.text import counted, first_few
from twogate.setup.add.calls import Calls, calls_advice
from twogate.setup.add.components import name_in
from twogate.setup.add.conventions import Convention
from twogate.setup.add.draft import Plan, Section
from twogate.setup.add.drafter import Drafter, few
from twogate.setup.add.lookup import Found
from twogate.setup.add.services import Services
from twogate.sources.backend import quoted
from twogate.sources.guess import Draft
from twogate.sources.prometheus import promql
from twogate.sources.prometheus.catalog import Catalog, Labels, RefusedError
from twogate.sources.prometheus.discovery import drafts

_HISTOGRAM_PART = re.compile(r"_(sum|count|bucket)$")
_OF_AN_EXPORTER = re.compile(r"[a-z0-9]+_up|\w+exporter_build_info")
_RELAY = re.compile(r"(?i)exporter|otel.?col|opentelemetry.?col|pushgateway|telegraf")  # a job
_TARGET = ("job", "instance")
_Target = tuple[str, str]


class Survey:
    """Drafts each measure of each component once, by the first convention that offers it."""

    def __init__(self, catalog: Catalog, conventions: Sequence[Convention]) -> None:
        self._drafter = drafter = Drafter(catalog, conventions)
        self._catalog, self._lookup, self._plan = catalog, drafter.lookup, drafter.plan
        self._conventions = [c for c in conventions if all(map(self._lookup.gives, c.needs))]
        self._services, self._calls = Services(drafter), Calls(drafter)
        self._watched: dict[str, set[str]] = {}  # the components with each measure
        self._exporters: dict[str, set[_Target]] = {}  # by convention
        self._stores: dict[str, set[str]] = {}  # the components of each exporter's prefix

    def plan(self) -> Plan:
        # Calls come first: they give the names by which other metrics should know a service.
        self._for_each(self._calls.find)
        self._for_each(partial(self._services.draft, needs_failures=True))
        self._for_each(partial(self._services.draft, needs_failures=False))
        self._for_each(self._find_exporters)
        self._find_shared_jobs()
        self._for_each(self._metrics)
        self._for_each(self._changes)
        self._draft_calls()
        self._versions_of_requests()
        self._draft_by_name()
        self._say_what_is_missing()
        return self._plan

    def _for_each(self, step: Callable[[Convention], None]) -> None:
        for convention in self._conventions:
            try:
                step(convention)
            except RefusedError as error:
                self._drafter.leave_out(f"Some of {convention.title}: {error}.")

    def _find_exporters(self, convention: Convention) -> None:
        """Notes the targets that report on something else: their own health says nothing of it."""
        if not convention.exporter:
            return
        firsts = (promql.selectors(table.text("query"))[0] for table in convention.metric)
        names = {each.partition("{")[0] for each in firsts} - {"up"}
        own = self._exporters[convention.key] = set()
        if "" in names:  # any exporter: one that has other metrics of the family of its NAME_up
            families = Counter(name.partition("_")[0] for name in self._catalog.names)
            alike = filter(_OF_AN_EXPORTER.fullmatch, self._catalog.names)
            names = {name for name in alike if families[name.partition("_")[0]] > 1}
            rows = self._lookup.rows("up", {each: each for each in _TARGET}, _TARGET)
            own |= {_target(row) for row in rows if _RELAY.search(row.get("job", ""))}
        for name in filter(self._lookup.has, names):
            rows = self._lookup.rows(name, {each: each for each in _TARGET}, _TARGET)
            for job, instance in (_target(row) for row in rows if "job" in row):
                # nginx's exporter counts nginx's requests. A service with a `db_up` is no exporter.
                counters = self._services.jobs.get(job, ())
                is_own = all(each.startswith(name.partition("_")[0]) for each in counters)
                is_service = name_in({"job": job}, "job") in self._services.names()
                if is_own or not is_service or name.endswith("_build_info"):
                    own.add((job, instance))

    def _find_shared_jobs(self) -> None:
        """Notes the jobs that scrape an exporter, and something else that answers."""
        exporters = self._all_exporters()
        answering = self._catalog.series(self._catalog.narrowed("up == 1")) if exporters else []
        others = {_target(row) for row, _, _ in answering} - exporters
        self._lookup.shared_jobs = {job for job, _ in exporters} & {job for job, _ in others}

    def _metrics(self, convention: Convention) -> None:
        for table in convention.metric:
            name = "_".join(filter(None, (convention.prefix, table.text("name"))))
            for found, template, _ in self._unwatched(convention, table, name):
                alias = self._name_in_calls(found)
                self._drafter.add(found, {**table.values, "name": name}, template, alias)
                if convention.prefix:
                    own = self._stores.setdefault(convention.prefix, set())
                    own |= {alias} if alias else found.names
                elif name == "up":
                    self._calls.note_addresses(found, ["instance"])
                elif convention.exporter:  # such as workloads, which others then know by name
                    self._lookup.services |= found.names

    def _changes(self, convention: Convention) -> None:
        for table in convention.changes:
            measure = f"changes: {table.text('what', 'version')}"
            for found, template, label in self._unwatched(convention, table, measure):
                drafted: Draft = {key: table.text(key) for key in ("what", "kind") if key in table}
                drafted |= {"label": found.labels[label]} if label else {}
                self._add_changes(found, drafted, template)

    def _versions_of_requests(self) -> None:
        """Drafts changes for the services whose version is only a label of their requests."""
        for whole in self._services.counters:
            found = whole.without(self._watched.get("changes: version", set()))
            label = next((each for each in found.convention.version if each in found.labels), "")
            if label and found.rows:
                query = f"count by ($component, {label}) ({found.metric})"
                self._add_changes(found, {"label": found.labels[label]}, query)

    def _add_changes(self, found: Found, table: Draft, template: str) -> None:
        section, alias = self._drafter.section(found.convention), self._name_in_calls(found)
        section.changes.append(self._drafter.table(found, table, template, alias))
        section.components |= {alias} if alias else found.names - {""}

    def _unwatched(
        self, convention: Convention, table: Settings, measure: str
    ) -> Iterator[tuple[Found, str, str]]:
        """Where a table's query works, for the components that do not yet have this measure.

        With each come the query's template, and the first of the table's `label`s that is there.
        """
        written, own = table.text("query"), self._exporters.get(convention.key, set())
        if "$jobs" in promql.selectors(written)[0] and not own:
            return
        jobs = f"job=~{quoted(promql.alternatives(sorted({job for job, _ in own})))}"
        template = Template(written).safe_substitute(jobs=jobs, others=self._not_exporters())
        selectors = promql.selectors(template)
        # A rate has no value until the second scrape, so a new server cannot try it.
        is_rate = "[$step]" in template and all(map(self._lookup.has, selectors))
        watched = self._watched.setdefault(measure, set())
        exporters = self._all_exporters()
        for whole in self._lookup.find(convention, selectors[0], table.texts("component")):
            # In a job that scrapes exporters among other things, only their names tell them apart.
            wanted = {
                name_in(row, whole.label)
                for row in whole.rows
                if not ("$jobs" in written and _target(row) not in own)
                and not ("$others" in written and _target(row) in exporters)
            }
            found = whole.without(watched | (whole.names - wanted))
            label = next((each for each in table.texts("label") if each in found.labels), "")
            if found.rows and (label or "label" not in table):
                filled = Template(template).safe_substitute(label=label)
                if is_rate or self._catalog.works(self._lookup.query(found, filled)):
                    watched |= found.names
                    yield found, filled, label

    def _name_in_calls(self, found: Found) -> str:
        """A database's name in the calls, as `postgresql` for `postgres-exporter`; else empty."""
        (name, *others), convention, called = found.names, found.convention, self._calls.named
        if others or name in called or convention.edge:
            return ""
        unmeasured = called - self._services.names() if convention.exporter else set()
        alike = [each for each in unmeasured if convention.key in each.lower() or each in name]
        return alike[0] if len(alike) == 1 and convention.prefix else ""

    def _draft_calls(self) -> None:
        """Writes the calls. An edge or a probe whose callee is not known calls what none calls."""
        calls, counters = self._calls, self._services.counters
        for found in counters:
            calls.note_addresses(found, ["instance", "uri", *found.convention.address])
        calls.draft(self._components(), self._stores)
        edges = {name: f.convention for f in counters if f.convention.edge for name in f.names}
        callers, callees = ({pair[end] for pair in calls.pairs} for end in (0, 1))
        entries = self._services.names() - callees - edges.keys()
        for name in edges.keys() - callers:
            calls.declare(edges[name], [(name, each) for each in entries])
        for convention in (each for each in self._conventions if each.edge and each.exporter):
            for probe in self._stores.get(convention.prefix, ()):
                probed = [owner] if (owner := calls.owner(probe)) else edges or entries
                calls.declare(convention, [(probe, each) for each in probed])
        self._plan.calls_advice = calls_advice(self._services.names(), calls.pairs)

    def _draft_by_name(self) -> None:
        """Drafts the metrics of no convention, unless several services make too many guesses."""
        if len(self._services.names()) > 1:
            return
        others = self._unused(self._catalog.listed([self._not_exporters()]))
        unknown = [name for name in others if not self._drafter.owner(name)]
        tables = drafts(self._catalog, unknown if unknown or self._plan.metrics else others)
        named = [table | {"name": self._plan.claim(str(table["name"]))} for table in tables]
        self._plan.sections.append(Section("Other metrics, guessed from their names", named))

    def _say_what_is_missing(self) -> None:
        leave_out, served = self._drafter.leave_out, self._services.names()
        if probes := self._services.probes:
            leave_out(f"Requests to {few(probes)}: they are probes, not users.")
        for title in sorted(self._services.displaced - self._drafter.used):
            leave_out(f"{title}: other metrics count the same services' requests.")
        exporters = {job for job, _ in self._all_exporters()}
        uncounted = self._watched.get("up", set()) - served - self._services.jobs.keys() - exporters
        if len(served) > 1 and uncounted:
            leave_out(f"The requests of {few(uncounted)}: no known convention counts them.")
        if rest := self._unused(self._catalog.names):
            leave_out(f"{counted(len(rest), 'other metric')}: {_families(rest)}.")
        called = {name for pair in self._calls.pairs for name in pair} - {"unknown"}
        if unseen := called - self._components():
            self._plan.advice.append(
                f"The calls name {few(unseen)}, of which there are no metrics. Where one is "
                "watched under another name, give that metric's `component` the name in the calls."
            )

    def _components(self) -> set[str]:
        return set[str]().union(*(section.components for section in self._plan.sections))

    def _all_exporters(self) -> set[_Target]:
        return set[_Target]().union(*self._exporters.values())

    def _not_exporters(self) -> str:
        """A matcher that leaves out the jobs that scrape nothing but exporters."""
        jobs = {job for job, _ in self._all_exporters()} - self._lookup.shared_jobs
        return promql.one_of("job", jobs, negated=True) if jobs else ""

    def _unused(self, names: Iterable[str]) -> list[str]:
        tables = [t for s in self._plan.sections for t in (*s.metrics, *s.calls, *s.changes)]
        read = (name for t in tables for name in self._lookup.used_by(str(t.get("query", ""))))
        used = {_HISTOGRAM_PART.sub("_*", name) for name in read}
        return [name for name in names if _HISTOGRAM_PART.sub("_*", name) not in used]


def _target(row: Labels) -> _Target:
    return row.get("job", ""), row.get("instance", "")


def _families(names: Sequence[str]) -> str:
    """Lists names by family, the largest first: `node_* (240), queue_depth and 3 more`."""
    families: dict[str, list[str]] = {}
    for name in names:
        families.setdefault(re.split(r"(?<=[._])", name)[0], []).append(name)
    ordered = sorted(families.items(), key=lambda family: -len(family[1]))
    shown = [f"{start}* ({len(own)})" if len(own) > 1 else own[0] for start, own in ordered]
    return first_few(shown, 6)
