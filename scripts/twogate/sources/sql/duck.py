"""A DuckDB file or Parquet files, with every other file out of reach."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twogate.base.errors import SourceError, missing_extra
from twogate.base.reading import shown
from twogate.sources.sql.engine import Engine, existing
from twogate.sources.sql.statement import literal

_ONLY_ITS_OWN_FILES = "Name the file as `path` in [source]; Parquet is then the table `data`."


@dataclass
class DuckDb(Engine):
    """A DuckDB file; or Parquet files, perhaps as a glob, seen as the table `data`."""

    path: Path
    is_parquet: bool

    @contextmanager
    def cursor(self) -> Iterator[Any]:
        try:
            import duckdb
        except ImportError:
            raise missing_extra("DuckDB and Parquet", "sql") from None

        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",  # it would spill into a folder beside the data
        }
        name = ":memory:" if self.is_parquet else str(existing(self.path))
        try:
            with duckdb.connect(name, read_only=not self.is_parquet, config=config) as connection:
                connection.execute(f"SET TimeZone = {literal(str(self.zone))}")
                if self.is_parquet:
                    files = f"[{', '.join(literal(str(file)) for file in self._files())}]"
                    connection.execute(f"SET allowed_paths = {files}; {_view(files)}")
                connection.execute("SET enable_external_access = false")
                with self.interrupting(connection):
                    yield _OneSelect(connection)
        except duckdb.InterruptException:
            raise self.too_slow() from None
        except duckdb.Error as error:
            said = str(error).partition("\nLINE ")[0]
            barred = isinstance(error, duckdb.PermissionException)
            remedy = _ONLY_ITS_OWN_FILES if barred else ""
            raise SourceError(f"DuckDB at {shown(self.path)} says: {said}", remedy) from None

    def command(self, sql: str) -> str:
        zone = f"SET TimeZone = {literal(str(self.zone))};"
        if self.is_parquet:
            return shlex.join(["duckdb", "-c", f"{zone} {_view(literal(shown(self.path)))}; {sql}"])
        return shlex.join(["duckdb", "-readonly", shown(self.path), "-c", f"{zone} {sql}"])

    def _files(self) -> list[Path]:
        whole = self.path.absolute()
        found = sorted(Path(whole.anchor).glob(str(whole.relative_to(whole.anchor))))
        return found if found and not whole.exists() else [existing(whole)]


@dataclass
class _OneSelect:
    """A connection that refuses all but one SELECT, since DuckDB may write what it may read."""

    connection: Any

    def execute(self, sql: str) -> None:
        statements = self.connection.extract_statements(sql)
        if [statement.type.name for statement in statements] != ["SELECT"]:
            raise SourceError("the query is not one SELECT")
        self.connection.execute(sql)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.connection, name)


def _view(files: str) -> str:
    return f"CREATE VIEW data AS SELECT * FROM read_parquet({files}, union_by_name = true)"
