"""Who calls whom, from the metrics of outgoing requests and of a proxy's backends."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from twogate.model.changes import Call
from twogate.setup.add.components import best_label, groups, name_in
from twogate.setup.add.conventions import Convention
from twogate.setup.add.drafter import Drafter, few
from twogate.setup.add.lookup import Found
from twogate.sources.prometheus.catalog import Labels
from twogate.sources.prometheus.promql import one_of

_CALLERS = ("job", "exported_job", "service_name", "application", "app", "app_kubernetes_io_name")
_PORTS = ("server_port", "net_peer_port")
_HINTS = ("rpc_service", "uri", "db_system_name", "db_system")  # where the host says too little
_LOOPBACK = re.compile(r"^(localhost|127\.0\.0\.1|\[::1\]|0\.0\.0\.0)(?=:|$)")
_NUMERIC = re.compile(r"localhost|[\d.]+|\[?[\da-f]*:[\da-f:]*\]?")
_NOT_A_COUNT = r"(?<!_total)(?<!_count)$|bytes|size"


class Calls:
    """Drafts the calls, looking up callees that are named by an address or a proxy's word."""

    def __init__(self, drafter: Drafter) -> None:
        self._drafter, self._lookup = drafter, drafter.lookup
        self._found: list[tuple[Found, str]] = []  # each with the label that names the caller
        self._owners: dict[str, set[str]] = {}  # the components at each address
        self.named: set[str] = set()  # the names at either end of a call
        self.pairs: set[Call] = set()  # those that were drafted

    def find(self, convention: Convention) -> None:
        """Notes a convention's calls, whose names then guide the naming of the services."""
        lookup = self._lookup
        for table in convention.calls:
            callers, callees = table.texts("caller") or _CALLERS, table.texts("callee")
            for name in self._drafter.present(convention, table.texts("series"), _NOT_A_COUNT):
                labels = lookup.labels(name)
                rows = lookup.rows(name, labels, [*callers, *callees, *_PORTS, *_HINTS])
                caller = best_label(rows, callers, lookup.services)
                for group in groups(rows, callees, lookup.services) if caller else ():
                    found = Found(
                        group.label, group.rows, group.matchers, convention, name, "", labels
                    )
                    self._found.append((found, caller))
                    names = {name_in(row, caller) for row in group.rows} | group.names
                    self.named |= {n for n in names - {"unknown", ""} if not _NUMERIC.fullmatch(n)}
                    lookup.services |= self.named

    def note_addresses(self, found: Found, labels: Sequence[str]) -> None:
        """Notes the values of these labels as addresses of the components that have them."""
        for row in self._lookup.rows_of(found, labels):
            for value in (row[label] for label in labels if label in row):
                for address in _addresses(f"localhost:{value}" if value.isdigit() else value):
                    self._owners.setdefault(address, set()).add(name_in(row, found.label))

    def draft(self, components: Collection[str], stores: Mapping[str, set[str]]) -> None:
        """Writes a query for the calls that name their callee, and a table for each of the rest.

        `stores` has the components of each kind of database, such as `postgres`.
        """
        for kind, names in stores.items():
            self._owners |= dict.fromkeys((kind, f"{kind}ql"), names)
        for found, caller in self._found:
            label, other = found.label, set[str]()
            queried, looked_up = set[Call](), set[Call]()
            for row in found.rows:
                written, callee = name_in(row, label), self._callee(row, found, components)
                pair = name_in(row, caller), callee
                is_plain = callee == written and callee != pair[0]
                (queried if is_plain else looked_up).add(pair)
                other |= set() if is_plain else {row[label]}
            if queried - self.pairs:
                matchers = [*found.matchers, one_of(label, other, True) if other else ""]
                matchers.append(f'{caller}!="unknown"' * any(a == "unknown" for a, _ in queried))
                query = f"sum by ({caller}, {label}) ({found.metric})"
                ends = {"caller": found.labels[caller], "callee": found.labels[label]}
                query = self._lookup.final(query, found.labels, matchers)
                self._drafter.section(found.convention).calls.append({**ends, "query": query})
                self.pairs |= queried
            self.declare(found.convention, looked_up)

    def declare(self, convention: Convention, pairs: Collection[Call]) -> None:
        """Writes tables that name both ends, for those of these calls that are new."""
        new = sorted(p for p in pairs if all(p) and p[0] != p[1] and p not in self.pairs)
        self.pairs.update(new)
        for caller in dict.fromkeys(caller for caller, _ in new):
            callees = [callee for each, callee in new if each == caller]
            self._drafter.section(convention).calls.append({"caller": caller, "callee": callees})

    def owner(self, *written: str) -> str:
        """The one component at the first of these addresses or URLs that has one; else empty."""
        found = (self._owners.get(each, ()) for text in written for each in _addresses(text))
        return next((min(names) for names in found if len(names) == 1), "")

    def _callee(self, row: Labels, found: Found, components: Collection[str]) -> str:
        """The component that was called; or its name as written, if that is more than a number."""
        value, name = row[found.label], name_in(row, found.label)
        host = name_in({"host": next(_addresses(value), "")}, "host")
        if host in components and not _NUMERIC.fullmatch(host):
            return host
        ports = [f"{value}:{row[port]}" for port in _PORTS if port in row]
        hints = [row[hint] for hint in _HINTS if hint in row and _NUMERIC.fullmatch(host)]
        if owner := self.owner(*ports, value, *hints):
            return owner
        if found.convention.edge:  # whose backend for `cart` is be_cart, or cart@docker
            words = re.sub(r"[\W_]+", "-", f"-{value}-")
            inside = [c for c in components if re.sub(r"[\W_]+", "-", f"-{c}-") in words]
            return max(sorted(inside), key=len, default="")
        return "" if _NUMERIC.fullmatch(host) else name if name == host else host


def calls_advice(services: Collection[str], calls: Collection[Call]) -> list[str]:
    """A sentence if no calls are known between the services, or only those of the front one."""
    callers = {caller for caller, _ in calls if caller in services}
    if len(callers) > 1 or len(services) - len(callers) < 2:
        return []
    return [
        f"No calls are known from {few(set(services) - callers)}, so a caller may be suspected "
        "for what it calls. Add --logs or --spans, or write [[calls]] with caller and callee."
    ]


def _addresses(written: str) -> Iterator[str]:
    """The host and port of an address or a URL, and then the host alone unless it is this one."""
    if written.startswith("/"):  # a route
        yield written
        return
    address = _LOOPBACK.sub("localhost", re.sub(r"^\w+:/+", "", written).partition("/")[0])
    yield address
    if (host := re.sub(r":\d+$", "", address)) not in (address, "localhost"):
        yield host
