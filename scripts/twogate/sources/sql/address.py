"""Which database a `[source]` table names."""

import os
import re
from pathlib import Path

from twogate.settings import Settings
from twogate.sources.sql.duck import DuckDb
from twogate.sources.sql.engine import Engine
from twogate.sources.sql.postgres import Postgres
from twogate.sources.sql.sqlite import Sqlite
from twogate.sources.urls import DATABASE_FILES, database_path

ADDRESS_KEYS = ("url", "dsn", "path", "url_env")

_EXAMPLE = 'Write url = "postgresql://user@host/database", or path = "metrics.db".'
_KEYWORDS = re.compile(r"\s*(?:host|hostaddr|port|dbname|user|password|service)\s*=[^/]*\s")


def engine_for(settings: Settings, root: Path, timeout_s: float) -> Engine:
    """The address decides, whichever key gives it. No error quotes it: it may hold a password."""
    given = [key for key in ADDRESS_KEYS if key in settings]
    if len(given) != 1:
        raise settings.error("type", "an sql source needs one of url, url_env and path", _EXAMPLE)
    key, address, variable = given[0], settings.text(given[0]), settings.text("url_env", "")
    if key == "url_env":
        if not variable.isidentifier():
            raise settings.error(key, "'url_env' is not the name of a variable", "Use 'url'.")
        address = os.environ.get(variable, "").strip()
    scheme = address.partition("://")[0].partition("+")[0].lower() if "://" in address else ""
    if scheme in ("postgres", "postgresql") or (variable and not scheme):
        url, password_env = "" if variable else address, settings.text("password_env", "")
        return Postgres(settings.zone(), timeout_s, url, variable, password_env)
    if scheme not in ("", "sqlite", "duckdb"):
        remedy = "Use a postgresql://, sqlite:/// or duckdb:/// URL."
        raise settings.error(key, f"'{key}' names a database that is not supported", remedy)
    if _KEYWORDS.match(address):
        raise settings.error(key, f"'{key}' is a list of keywords, not a URL", _EXAMPLE)
    path = root / Path(database_path(address) if scheme else address).expanduser()
    kind = scheme if scheme and path.suffix.lower() != ".parquet" else _file_kind(path)
    if kind == "sqlite":
        return Sqlite(settings.zone(), timeout_s, path)
    return DuckDb(settings.zone(), timeout_s, path, kind == "parquet")


def _file_kind(path: Path) -> str:
    """Both engines' files are often called `.db`, so the first bytes decide where they can."""
    try:
        with path.open("rb") as file:
            if file.read(12)[8:] == b"DUCK":
                return "duckdb"
    except OSError:
        pass  # said when it is opened
    return DATABASE_FILES.get(path.suffix.lower(), "sqlite")
