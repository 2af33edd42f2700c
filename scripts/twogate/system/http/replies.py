"""What came back, and what went wrong in words that quote no secret."""

import json as jsonlib
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from twogate.errors import SourceError
from twogate.system.secrets import mask
from twogate.text import one_line
from twogate.times import age

_PASSING = frozenset({408, 429, 500, 502, 503, 504, 529})  # may go away if asked again
_SHORTEST_SECRET = 12  # shorter parts of a URL are ordinary words, such as "query_range"


@dataclass(frozen=True)
class Reply:
    """`headers` has lower-case names. `peer` is the service and host, for messages."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    peer: str = ""

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        try:
            return jsonlib.loads(self.body)
        except (ValueError, RecursionError):
            remedy = "Check the URL, and any proxy or login page in front of it."
            raise HttpError(f"{self.peer} did not answer in JSON", remedy, self) from None


class HttpError(SourceError):
    """`status` is 0, and `reply` None, when no answer came. `may_pass`: a later try may work."""

    def __init__(
        self, problem: str, remedy: str = "", reply: Reply | None = None, *, may_pass: bool = False
    ) -> None:
        super().__init__(problem, remedy)
        self.reply, self.status, self.may_pass = reply, reply.status if reply else 0, may_pass


class NotSentError(HttpError):
    """No connection was made, so the server cannot have acted on the request."""


def retry_after(reply: Reply) -> float | None:
    from email.utils import parsedate_to_datetime

    written = reply.headers.get("retry-after", "")
    try:
        seconds = float(written)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(written).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return seconds if math.isfinite(seconds) else None


def secret_parts(url: str, headers: Mapping[str, str]) -> list[str]:
    """What a server might echo in its complaint, longest first."""
    parts = urlsplit(url)
    pieces = [*parts.path.split("/"), *(value for _, value in parse_qsl(parts.query))]
    pieces += [word for value in headers.values() for word in value.split() if "/json" not in word]
    long_ones = [piece for piece in (parts.path, *pieces) if len(piece) >= _SHORTEST_SECRET]
    return sorted([*long_ones, *filter(None, [parts.password])], key=len, reverse=True)


def refusal(reply: Reply, secrets: list[str], limited: bool, wait_s: float | None) -> HttpError:
    said = _complaint(reply)
    for part in secrets:
        said = said.replace(part, "***")
    said = one_line(mask(said[:2000]), 300)
    if limited:
        remedy = f"Its rate limit lifts in {age(max(wait_s, 0))}." if wait_s else "Try again later."
    elif reply.status in (401, 403):
        remedy = "Check the credentials and what they may do."
    else:
        remedy = "Check the URL." if reply.status in (404, 405) else ""
    problem = f"{reply.peer} answered {reply.status}" + (f": {said}" if said else "")
    return HttpError(problem, remedy, reply, may_pass=limited or reply.status in _PASSING)


def _complaint(reply: Reply) -> str:
    """The sentence in an error body, under the keys that APIs usually put it."""
    try:
        found = reply.json()
    except HttpError:
        return "" if reply.text.lstrip().startswith("<") else reply.text
    return "; ".join(_sentences(found, depth=4)) or reply.text


def _sentences(found: Any, depth: int) -> list[str]:
    if isinstance(found, dict):
        found = [found.get(key) for key in ("message", "error", "errors", "detail", "description")]
    if isinstance(found, list) and depth:
        return [sentence for item in found for sentence in _sentences(item, depth - 1)]
    return [found] if isinstance(found, str) and found else []


def no_answer(error: Exception, peer: str, timeout_s: float) -> HttpError:
    """The library's own text is never passed on, since it quotes the URL."""
    from requests import exceptions
    from urllib3.exceptions import NewConnectionError, ReadTimeoutError

    reason = getattr(error.args[0], "reason", None) if error.args else None
    if isinstance(error, exceptions.SSLError):
        return HttpError(f"{peer} failed the TLS check", "Check its certificate and the URL.")
    if isinstance(error, exceptions.ConnectTimeout | exceptions.ProxyError) or isinstance(
        reason, NewConnectionError
    ):
        cause = getattr(getattr(reason, "__cause__", None), "strerror", None) or "no connection"
        remedy = "Check that it is running, and the URL."
        return NotSentError(f"{peer} cannot be reached ({cause.lower()})", remedy, may_pass=True)
    if isinstance(error, TimeoutError | exceptions.Timeout | ReadTimeoutError):
        return HttpError(f"{peer} did not answer within {timeout_s:g} s", may_pass=True)
    if isinstance(error, ValueError):
        remedy = "Check the URL, and that no key holds a line break or unusual character."
        return HttpError(f"the request to {peer} could not be formed", remedy)
    return HttpError(f"{peer} broke off its answer", may_pass=True)
