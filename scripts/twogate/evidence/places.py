"""Where the logs and spans are: a healthcheck's `[[logs]]` and `[[spans]]` tables."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from pathlib import Path
from urllib.parse import urlsplit

from twogate.base.errors import InputError
from twogate.base.http import is_http_url
from twogate.base.settings import Settings
from twogate.model.components import workload_of
from twogate.model.series import Healthcheck

Tables = dict[str, list[dict[str, object]]]  # by their name, `logs` or `spans`

LOKI_KEYS = ("url", "query", "component", "tenant", "token_env", "user", "password_env", "ca_file")
_EVERY_STREAM = '{service_name=~".+"}'  # Loki 3 gives this label to every stream
_MOST_FILES = 2000
_ROTATION = re.compile(r"(?:[-._]\d{4}-?\d\d-?\d\d[-\dT_]*|\.\d+|\.gz)(?=\.|$)")
_ADORNMENT = re.compile(
    r"(?:(?<=postgres)ql|(?<=mysql)d|(?<=mongo)db?)?"
    r"(?:-(?:\d+|main|server|service|svc|exporter|(?:std)?(?:out|err)|error|access))*$"
)
_CONTAINER_LOG = re.compile(r"([a-z\d-]+)_[a-z\d-]+_[a-z\d-]+-[0-9a-f]{64}")  # pod, namespace ...


@dataclass(frozen=True)
class Files:
    """A file, a folder or a glob."""

    pattern: Path
    component: str = ""  # of all its logs
    zone: tzinfo = UTC  # of their times, where a line states none

    def paths(self) -> list[Path]:
        """Return its files. Raises InputError if there are none, or too many."""
        pattern = self.pattern.expanduser()
        matches = [pattern] if pattern.exists() else glob.iglob(str(pattern), recursive=True)  # noqa: PTH207
        found: list[Path] = []
        for match in map(Path, matches):
            inside = match.rglob("[!.]*") if match.is_dir() else [match]
            for path in filter(Path.is_file, inside):
                found.append(path)
                if len(found) > _MOST_FILES:
                    problem = f"has more files than the limit of {_MOST_FILES:,}"
                    raise InputError(problem, "Narrow it with a glob.", str(self.pattern))
        if not found:
            raise InputError("there is no such file", "Check the path.", str(self.pattern))
        return sorted(found)


@dataclass(frozen=True)
class Loki:
    settings: Settings
    root: Path  # relative paths start here


@dataclass(frozen=True)
class Places:
    logs: tuple[Files | Loki, ...] = ()
    spans: tuple[Files, ...] = ()

    def __add__(self, other: "Places") -> "Places":
        logs = (*self.logs, *(each for each in other.logs if each not in self.logs))
        return Places(logs, tuple(dict.fromkeys(self.spans + other.spans)))

    def absences(self) -> Iterator[str]:
        """Yield a sentence for each path that has no files to read."""
        for place in (each for each in (*self.logs, *self.spans) if isinstance(each, Files)):
            try:
                place.paths()
            except InputError as error:
                yield str(error)

    @classmethod
    def of(cls, healthcheck: Healthcheck) -> "Places":
        """Return the places that a healthcheck names, without reading them. Raises InputError."""
        logs: list[Files | Loki] = []
        for table in healthcheck.settings.tables("logs"):
            if "url" in table or "query" in table:
                logs.append(_loki(table, healthcheck.root))
            else:
                table.allow(("path", "component", "timezone"))
                zone = (table if "timezone" in table else healthcheck.source).zone()
                logs.append(Files(_path(table, healthcheck), table.text("component", ""), zone))
        spans = healthcheck.settings.tables("spans")
        for table in spans:
            table.allow(("path",))
        return cls(tuple(logs), tuple(Files(_path(table, healthcheck)) for table in spans))


def tables_for(logs: Iterable[str], spans: Iterable[str], root: Path) -> Tables:
    """Return the tables for what `--logs` and `--spans` name. Raises InputError if it is not there.

    A path inside `root` is written relative to it.
    """

    def table(given: str) -> dict[str, object]:
        Files(Path(given)).paths()
        path = Path(os.path.normpath(Path(given).expanduser().absolute()))
        return {"path": (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()}

    def loki(url: str) -> dict[str, object]:
        if urlsplit(url).password:
            remedy = "Leave it out, and set user and password_env in the [[logs]] table."
            raise InputError("Loki's address holds a password", remedy)
        return {"url": url, "query": _EVERY_STREAM}

    root = root.absolute()
    found = {
        "logs": [loki(each) if is_http_url(each) else table(each) for each in logs],
        "spans": [table(each) for each in spans],
    }
    return {key: tables for key, tables in found.items() if tables}


def with_tables(healthcheck: Healthcheck, tables: Tables) -> Healthcheck:
    """Return the healthcheck as if it also had these tables."""
    had = healthcheck.settings
    values = {key: [*(t.values for t in had.tables(key)), *more] for key, more in tables.items()}
    return replace(healthcheck, settings=had.overlaid(Settings(values)))


def component_of_file(path: Path, known: Collection[str]) -> str:
    """Return its name up to the first dot.

    If no component has that name, it may be the one that it, its pod or its folder nearly names.
    """
    name = unrotated(path.name).partition(".")[0]
    if pod := _CONTAINER_LOG.fullmatch(name):
        name = workload_of(pod[1]) or pod[1]
    for near in (name, workload_of(name) if re.search(r"\d", name) else "", path.parent.name):
        alike = [each for each in known if _bare(each) == _bare(near)]
        if near and (near in known or len(alike) == 1):
            return near if near in known else alike[0]
    return name


def _bare(name: str) -> str:
    """Return `postgres` for `postgresql-15-main`, and `orders` for `Orders_service`."""
    return _ADORNMENT.sub("", name.lower().replace("_", "-"))


def unrotated(name: str) -> str:
    """Return `web.log` for `web.log.2.gz`, `web.log-20260316` and `web-2026-03-16.log`."""
    return _ROTATION.sub("", name)


def _path(table: Settings, healthcheck: Healthcheck) -> Path:
    return table.path("path", healthcheck.root)


def _loki(table: Settings, root: Path) -> Loki:
    table.allow(LOKI_KEYS)
    for key in ("url", "query", *table.values):
        table.text(key)
    if not is_http_url(table.text("url")):
        remedy = 'Write, for example, url = "http://localhost:3100".'
        raise table.error("url", "'url' is not an HTTP address", remedy)
    return Loki(table, root)
