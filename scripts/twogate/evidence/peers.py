"""Which component an error is about, from a name or an address in its text."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

_USUAL_PORTS = {"5432": "postgres", "3306": "mysql", "6379": "redis", "27017": "mongo"}
_USUAL_PORTS |= {"11211": "memcache", "5672": "rabbit", "9092": "kafka", "9200": "elastic"}
_LOCAL = frozenset({"", "localhost", "127.0.0.1", "0.0.0.0", "::1", "::"})
_IP = re.compile(r"[\d.]+")
_EPHEMERAL = 32768  # a port from here on is a client's end of a connection
_ADDRESS = re.compile(
    r"(?<![\w.-])(?P<host>\d+\.\d+\.\d+\.\d+|[a-zA-Z][\w.-]*+|::1)\]?"
    r"""(?::|["']?(?: \([\d.:]+\))?,? port[=: ]+|["'], )(?P<port>\d{2,5})(?![\w:]\d|\w)"""
)
_SOURCE_FILE = re.compile(r".*\.(?:py|go|[cm]?js|ts|java|kt|rb|rs|php|cs|c|cc|cpp|exs?)")
_LISTENING = re.compile(r"(?i)\b(?:listen\w*|serving|running|started|bound)\b.*")
_PORT = re.compile(r"(?i)(?:[\w\]\s]:|\bports?(?:\(s\))?\W{1,3})(\d{2,5})\b(?![:.]\d)")
# A name means a callee only in a line about a call, and not where it is a table, user or caller.
_ABOUT_A_CALL = re.compile(
    r"(?i)connect|time[d ]*out|deadline|refused|upstream|backend|http|rpc|dial|unavailable|unreach"
    r"|call|request|respon|returned|answer|status|\b(?:GET|POST|PUT|PATCH|DELETE|50\d)\b"
)
_NOT_A_CALLEE = re.compile(
    r"(?i)(?:(?<![/\w])/|\w/|(?:role|user|database|db|relation|table|into|update|client|caller"
    r"|remote|source|origin|logger|app|application_name|(?:request|connection|call) from)\W{1,4})$"
)


class Peers:
    """The components' names, and the addresses at which they are known to listen."""

    def __init__(self, components: Collection[str]) -> None:
        # A host that is known by its address is not what a call to one of its ports means.
        names = (name for name in components if name not in _LOCAL and not _IP.fullmatch(name))
        self._names = {name.lower(): name for name in names}
        either = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True))) or "$^"
        self._named = re.compile(rf'(?<![\w-])({either})(?![\w=-]|": ?)', re.IGNORECASE)
        self._owners = defaultdict[tuple[str, str], set[str]](set)  # by host and port

    def listens(self, component: str, address: str) -> None:
        """Learn an address, such as a scrape target's `host:port`."""
        if found := _ADDRESS.fullmatch(address):
            host = "" if found["host"] in _LOCAL else found["host"]
            self._owners[host, found["port"]].add(component)
            if host:
                self._owners[host, ""].add(component)

    def announced(self, component: str, lines: Iterable[str]) -> None:
        """Learn the ports on which a component's first log lines say that it listens."""
        for said in filter(None, map(_LISTENING.search, lines)):
            for port in _PORT.findall(said[0][:200]):
                self._owners["", port].add(component)

    def at(self, host: str, port: str = "") -> str:
        """Return the one component at this address, or else an empty string."""
        by_name = self._names.get(host.lower()) or self._names.get(host.partition(".")[0].lower())
        product = _USUAL_PORTS.get(port)
        candidates = (
            self._owners.get((host, port)),
            {by_name} if by_name else None,
            self._owners.get(("", port)) if host in _LOCAL or host[:1].isdigit() else None,
            {name for low, name in self._names.items() if product and product in low},
            self._owners.get((host, "")) if int(port or 0) < _EPHEMERAL else None,
        )
        return next((min(names) for names in candidates if names and len(names) == 1), "")

    def named_in(self, error: str, own: str) -> str:
        """Return the callee that an error of component `own` names, or else an empty string."""
        for found in _ADDRESS.finditer(error):
            name = "" if _SOURCE_FILE.fullmatch(found["host"]) else self.at(*found.groups())
            if name not in ("", own) and _may_be_callee(found):
                return name
        for found in self._named.finditer(error):
            name = self._names.get(found[1].lower(), own)
            if name != own and _may_be_callee(found) and _ABOUT_A_CALL.search(error):
                return name
        return ""


def _may_be_callee(found: re.Match[str]) -> bool:
    return not _NOT_A_CALLEE.search(found.string[max(0, found.start() - 20) : found.start()])
