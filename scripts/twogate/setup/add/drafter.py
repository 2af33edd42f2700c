"""Writing what was found on a Prometheus server into the tables of a plan."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from twogate.base.text import listed
from twogate.setup.add.conventions import Convention, owner_of
from twogate.setup.add.draft import Plan, Section
from twogate.setup.add.lookup import Found, Lookup
from twogate.sources.guess import Draft
from twogate.sources.prometheus.catalog import Catalog


class Drafter:
    """Writes one metric for each measure, with a part in its query for each library."""

    def __init__(self, catalog: Catalog, conventions: Sequence[Convention]) -> None:
        self.catalog, self.lookup, self._conventions = catalog, Lookup(catalog), conventions
        self._sections = {each.title: Section(each.title) for each in conventions}
        self.plan = Plan(list(self._sections.values()))
        self.used: set[str] = set()  # the titles of the conventions that gave a metric
        # By measure, each of its tables with the section that holds it and the components in it.
        self._measures: dict[str, list[tuple[Draft, Section, set[str]]]] = {}

    def section(self, convention: Convention) -> Section:
        return self._sections[convention.title]

    def add(self, found: Found, table: Mapping[str, object], template: str, alias: str = "") -> str:
        """Adds a metric, or extends one that differs only in its query. Returns its name."""
        convention, measure = found.convention, str(table["name"])
        new, names = self.table(found, table, template, alias), {alias} if alias else found.names
        self.used.add(convention.title)
        for old, section, covered in self._measures.setdefault(measure, []):
            is_alike = old == new | {"name": old["name"], "query": old["query"]}
            if is_alike and covered.isdisjoint(names):
                old["query"] = f"{old['query']}\nor\n{new['query']}"
                covered |= names
                section.components |= names - {""}
                if convention.title not in section.title.split("; "):
                    section.title += f"; {convention.title}"
                return str(old["name"])
        owners = convention.protocol or convention.key, found.label, min(names)
        longer = (re.sub(r"\W+", "_", f"{each}_{measure}") for each in owners if each)
        new["name"] = name = self.plan.claim(measure, *longer)
        self.section(convention).metrics.append(new)
        self.section(convention).components |= names - {""}
        self._measures[measure].append((new, self.section(convention), names))
        return name

    def table(
        self, found: Found, table: Mapping[str, object], template: str, alias: str = ""
    ) -> Draft:
        """The table with its query for these series, and its component, or `alias` if given."""
        query = self.lookup.query(found, template)
        return {**table, "component": alias or found.component(query), "query": query}

    def present(self, convention: Convention, patterns: Iterable[str], but: str = "") -> list[str]:
        """The server's metrics of these names and globs, in their order.

        A glob takes no metric of another convention, nor one in which the pattern `but` is found.
        """
        plain = [name.replace(".", "_") for name in self.catalog.names]
        names: list[str] = []
        for pattern in patterns:
            if "*" in pattern:
                matching = (name for name in plain if fnmatchcase(name, pattern))
                own = (name for name in matching if self.owner(name) in (None, convention))
                names += (name for name in own if not (but and re.search(but, name)))
            elif self.lookup.has(pattern):
                names.append(pattern)
        return list(dict.fromkeys(names))

    def owner(self, name: str) -> Convention | None:
        return owner_of(name, self._conventions)

    def leave_out(self, sentence: str) -> None:
        if sentence not in self.plan.left_out:
            self.plan.left_out.append(sentence)


def few(names: Iterable[str]) -> str:
    return listed([name or "the service" for name in sorted(names)])
