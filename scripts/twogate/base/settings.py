"""One TOML table of a healthcheck, with typed reads whose errors name the file and line."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any, TypeVar

from twogate.base.errors import InputError, did_you_mean, refuse_newer
from twogate.base.times import parse_duration

_Value = TypeVar("_Value")
_Table = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    """A table's values. `where` locates it, and `places` each of its keys, as `file:line`."""

    values: Mapping[str, Any] = field(default_factory=dict)
    where: str = ""
    places: Mapping[str, str] = field(default_factory=dict)

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def error(self, key: str, problem: str, remedy: str) -> InputError:
        return InputError(problem, remedy, self.places.get(key, self.where))

    def allow(self, keys: Iterable[str]) -> None:
        """Refuse any other key: a misspelt setting must not be silently ignored."""
        known = set(keys)
        for key in self.values:
            if key not in known:
                raise self.error(key, f"unknown setting '{key}'", did_you_mean(key, known))

    def text(self, key: str, default: str | None = None) -> str:
        """The text under `key`, which is required if there is no default."""
        if default is None and key not in self.values:
            raise self.error(key, f"'{key}' is missing", f'Add a line: {key} = "...".')
        return self._read(key, default or "", str, "text", "Put its value in double quotes.")

    def texts(self, key: str) -> tuple[str, ...]:
        if isinstance(value := self.values.get(key), str):
            return (value,)
        return self._read(key, (), tuple[str, ...], "a list of text", f'Write {key} = ["a", "b"].')

    def path(self, key: str, root: Path, default: str | None = None) -> Path:
        """The file or folder under `key`. It starts at `root`, unless absolute or after a `~`."""
        if "\0" in (written := self.text(key, default)):
            raise self.error(key, "the path holds a zero byte", "Write it again.")
        return root / os.path.expanduser(written)  # noqa: PTH111 (pathlib raises for ~nobody)

    def choice(self, key: str, choices: Sequence[str], default: str | None = None) -> str:
        value = self.text(key, default).lower()
        if value not in choices:
            raise self.error(key, f"{key} cannot be '{value}'", did_you_mean(value, choices))
        return value

    def number(self, key: str, default: float, minimum: float = 0) -> float:
        kind, remedy = f"a number of at least {minimum:g}", "Write it without quotes."
        if not minimum <= (value := self._read(key, default, float, kind, remedy)) < math.inf:
            raise self.error(key, f"'{key}' must be {kind}", remedy)
        return float(value)

    def flag(self, key: str, default: bool = False) -> bool:
        return self._read(key, default, bool, "true or false", "Write it without quotes.")

    def duration(self, key: str, default_s: float) -> float:
        """A duration such as "5m"; a bare number is seconds."""
        value = self.values.get(key, default_s)
        if not isinstance(value, str):
            return self.number(key, default_s)
        try:
            return parse_duration(value)
        except ValueError as error:
            raise self.error(key, str(error), f'Write, for example, {key} = "5m".') from None

    def zone(self, key: str = "timezone") -> tzinfo:
        if key not in self.values:
            return UTC
        from zoneinfo import ZoneInfo

        name = self.text(key)
        try:
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            remedy = 'Use an IANA name such as "Europe/Berlin".'
            raise self.error(key, f"unknown time zone '{name}'", remedy) from None

    def table(self, key: str) -> "Settings":
        return self._inner(self._read(key, {}, _Table, "a table", f"Write it as [{key}]."), key)

    def tables(self, key: str) -> tuple["Settings", ...]:
        value = self._read(key, [], list[_Table], "a list of tables", f"Write it as [[{key}]].")
        # Sorted out in one pass: a healthcheck may have thousands of tables.
        listed = self._inner({}, key)
        places: dict[str, dict[str, str]] = {str(index): {} for index in range(len(value))}
        for path, at in listed.places.items():
            index, dot, rest = path.partition(".")
            if dot and index in places:
                places[index][rest] = at
        return tuple(
            Settings(item, listed.places.get(index, listed.where), own)
            for item, (index, own) in zip(value, places.items(), strict=True)
        )

    def refuse_newer_than(self, known_format: int) -> None:
        self.number("format", 1, minimum=1)
        refuse_newer(self.values.get("format"), known_format, self.places.get("format", self.where))

    def only(self, *keys: str) -> "Settings":
        places = {path: at for path, at in self.places.items() if path.split(".")[0] in keys}
        return Settings({key: self.values[key] for key in keys}, self.where, places)

    def overlaid(self, other: "Settings") -> "Settings":
        """These settings with `other`'s values put over them."""
        return Settings(
            {**self.values, **other.values}, self.where, {**self.places, **other.places}
        )

    def _read(
        self, key: str, default: _Value, shape: type[_Value], kind: str, remedy: str
    ) -> _Value:
        """The value under `key` as `shape`. An error says that it must be `kind`."""
        if key not in self.values:
            return default
        import msgspec

        try:
            return msgspec.convert(self.values[key], shape)
        except msgspec.ValidationError:
            raise self.error(key, f"'{key}' must be {kind}", remedy) from None

    def _inner(self, values: Mapping[str, Any], path: str) -> "Settings":
        prefix = path + "."
        places = {k[len(prefix) :]: v for k, v in self.places.items() if k.startswith(prefix)}
        where = self.places.get(path) or self.places.get(path.split(".")[0], self.where)
        return Settings(values, where, places)
