"""A URL from a table: written there, or named by an environment variable since it is a secret."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import ClassVar

from twogate.base.errors import SourceError
from twogate.base.http import is_http_url
from twogate.base.secrets import secret
from twogate.base.settings import Settings

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


@dataclass(frozen=True)
class Address:
    KEYS: ClassVar = ("url", "url_env")

    written: str = field(repr=False)
    variable: str
    where: str

    @classmethod
    def read(cls, table: Settings, *, http: bool = True) -> "Address":
        url, variable = table.text("url", ""), variable_in(table, "url_env")
        if bool(url) == bool(variable):
            remedy = 'Write url_env = "NAME" for a URL that is a secret, else url = "https://...".'
            raise table.error("url", "exactly one of 'url' and 'url_env' is needed", remedy)
        if url and http and not is_http_url(url):
            raise table.error("url", "'url' is not an HTTP URL", "Write it as https://host/path.")
        return cls(url, variable, table.places.get("url_env", table.where))

    @property
    def url(self) -> str:
        return self.written or secret(self.variable, self.where)

    def check(self) -> None:
        if not is_http_url(self.url):
            problem = f"{self.variable} does not hold an HTTP URL"
            raise SourceError(problem, "Write it as https://host/path.")

    @property
    def identity(self) -> str:
        """The URL or the variable's name, which stays the same when its secret is rotated."""
        return self.written or self.variable


def variable_in(table: Settings, key: str) -> str:
    """Returns the variable that `key` names. An error never quotes it: it may be the secret."""
    name = table.text(key, "")
    if name and not _VARIABLE.fullmatch(name):
        problem = f"'{key}' must be the name of an environment variable"
        raise table.error(key, problem, "Export the value, and write only its name here.")
    return name


def bearer(variable: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {secret(variable)}"} if variable else {}


def channel_key(kind: str, *identity: str) -> str:
    """Returns a name for a channel in the stored state that does not give its address away."""
    return f"{kind}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:10]}"
