"""The one HTTP client: time-outs, bounded retries, a limit on replies, and errors for people."""

from __future__ import annotations

import json as jsonlib
import threading
import time
from collections.abc import Callable, Container, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import parse_qsl, urljoin, urlsplit

from twogate import __version__
from twogate.base import limits
from twogate.base.errors import SourceError
from twogate.base.secrets import mask
from twogate.base.text import one_line
from twogate.base.times import age

if TYPE_CHECKING:
    import requests

_PASSING = frozenset({408, 429, 500, 502, 503, 504, 529})  # may go away if asked again
_SHORTEST_SECRET = 12  # shorter parts of a URL are ordinary words, such as "query_range"

_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_MOST_REDIRECTS = 5
_BACKOFF_S = 0.25
_CONNECT_S = 10
_GRACE_S = 0.25  # lets the library's own time-out come first, since it tells whether we connected


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def origin(url: str) -> str:
    """`scheme://host:port`: the part of a URL that is safe to show."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def same_site(old: str, new: str) -> bool:
    before, after = origin(old).lower(), origin(new).lower()
    return after in (before, before.replace("http://", "https://"))


@dataclass(frozen=True)
class Reply:
    """A server's answer. `headers` has lower-case names; `peer` is the service and host."""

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
    """A failed request. With no answer, `status` is 0. `may_pass`: a later try may work."""

    def __init__(
        self, problem: str, remedy: str = "", reply: Reply | None = None, *, may_pass: bool = False
    ) -> None:
        super().__init__(problem, remedy)
        self.reply, self.status, self.may_pass = reply, reply.status if reply else 0, may_pass


class NotSentError(HttpError):
    """No connection was made, so the server cannot have acted on the request."""


def secret_parts(url: str, headers: Mapping[str, str]) -> list[str]:
    """The parts of a request that must be hidden if a server echoes them, longest first."""
    parts = urlsplit(url)
    pieces = [*parts.path.split("/"), *(value for _, value in parse_qsl(parts.query))]
    pieces += [word for value in headers.values() for word in value.split() if "/json" not in word]
    long_ones = [piece for piece in (parts.path, *pieces) if len(piece) >= _SHORTEST_SECRET]
    return sorted([*long_ones, *filter(None, [parts.password])], key=len, reverse=True)


def refusal(reply: Reply, secrets: list[str], limited: bool, wait_s: float | None) -> HttpError:
    said = _complaint(reply)
    for part in secrets:
        said = said.replace(part, "***")
    said = one_line(mask(said[: limits.MIB]), 300)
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
    """Our error for a request that got no reply. The library's own text would quote the URL."""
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


@dataclass
class Client:
    """A client for one service; threads may share it. `url` starts every relative address.

    `wait_rule` is the vendor's own rate-limit rule: given a refusal, the seconds to wait before
    asking again, or None to leave it to the usual rules. A wait above `longest_wait_s` fails now.
    """

    service: str
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout_s: float = 30
    retries: int = 2
    longest_wait_s: float = 60
    wait_rule: Callable[[Reply], float | None] | None = None
    reply_bytes: int = limits.REPLY_BYTES
    ca_file: str = ""
    _local: threading.local = field(default_factory=threading.local, init=False, repr=False)

    def get(self, path: str = "", **options: Any) -> Reply:
        return self.request("GET", path, **options)

    def post(self, path: str = "", **options: Any) -> Reply:
        return self.request("POST", path, **options)

    def request(
        self,
        method: str,
        path: str = "",
        *,
        params: Mapping[str, Any] | None = None,
        data: Mapping[str, Any] | bytes | None = None,
        json: Any = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = False,
        accept: Container[int] = (),
    ) -> Reply:
        """A 2xx reply, or one whose status is in `accept`; anything else raises HttpError.

        `path` may be a whole URL; the client's headers go only to the client's own host. A POST or
        PATCH is sent again only if it cannot have been acted on, or if it is `repeatable`.
        """
        # The policy is asked here, not mounted on the session: each try has a deadline of its own,
        # and a vendor's rule may need the body of the refusal.
        from urllib3.exceptions import InvalidHeader
        from urllib3.util import Retry

        url = self._address(path)
        own = self.headers if not self.url or same_site(self.url, url) else {}
        sent = {**own, **(headers or {})}
        content = {"params": params, "data": data, "json": json}
        retry = Retry(self.retries, backoff_factor=_BACKOFF_S)
        repeatable = repeatable or method in Retry.DEFAULT_ALLOWED_METHODS
        while True:
            wait_s: float | None = None
            try:
                reply = self._follow(method, url, sent, content)
            except HttpError as error:
                failure, harmless = error, isinstance(error, NotSentError)
            else:
                if 200 <= reply.status < 300 or reply.status in accept:
                    return reply
                wait_s = self.wait_rule(reply) if self.wait_rule else None
                harmless = wait_s is not None or reply.status == 429
                with suppress(KeyError, OverflowError, ValueError, InvalidHeader):
                    wait_s = wait_s or retry.parse_retry_after(reply.headers["retry-after"])
                failure = refusal(reply, secret_parts(url, sent), harmless, wait_s)
            may_repeat = failure.may_pass and (repeatable or harmless)
            if not may_repeat or not retry.total or (wait_s or 0) > self.longest_wait_s:
                raise failure
            retry = retry.increment()
            time.sleep(max(wait_s or retry.get_backoff_time() or _BACKOFF_S, 0))

    def _address(self, path: str) -> str:
        url = path if "://" in path else self.url
        if path and "://" not in path:
            url = f"{url.rstrip('/')}/{path.lstrip('/')}"
        if not is_http_url(url):
            remedy = "Write it as https://host/path."
            raise HttpError(f"the address of {self.service} is not an HTTP URL", remedy)
        return url

    def _follow(
        self, method: str, url: str, headers: Mapping[str, str], content: dict[str, Any]
    ) -> Reply:
        """Send a request and follow its redirects.

        requests would turn a POST into a GET that "succeeds", and would pass a vendor's key header
        on to another host.
        """
        for _ in range(_MOST_REDIRECTS):
            reply = self._send(method, url, headers, content)
            if reply.status not in _REDIRECTS or "location" not in reply.headers:
                return reply
            moved = _moved(url, reply)
            if not same_site(url, moved):
                if method not in ("GET", "HEAD"):
                    problem = f"{reply.peer} redirects to {origin(moved)}"
                    raise HttpError(problem, "If that is right, configure the new address.", reply)
                headers = {}
            if reply.status == 303:
                method, content = "GET", {}
            url, content = moved, {**content, "params": None}
        raise HttpError(f"{reply.peer} redirects without end", "Check the URL.", reply)

    def _send(
        self, method: str, url: str, headers: Mapping[str, str], content: dict[str, Any]
    ) -> Reply:
        """Make one exchange, within the time-out.

        requests times each read, not the whole answer, so a server that sends a byte at a time
        could hold us for ever. The exchange therefore runs in a thread that can be left behind.
        """
        import requests
        import urllib3

        peer, session = f"{self.service} at {origin(url)}", self._session()
        settings = self._local.settings.get(peer) or self._local.settings.setdefault(
            peer, session.merge_environment_settings(url, {}, True, self.ca_file or None, None)
        )
        # Or requests would put a login from ~/.netrc in place of the stated one.
        auth = (lambda r: r) if "authorization" in map(str.lower, headers) else None
        deadline = time.monotonic() + self.timeout_s
        answer: Future[Reply] = Future()

        def exchange() -> None:
            try:
                request = requests.Request(method, url, headers, auth=auth, **content)
                with session.send(
                    session.prepare_request(request),
                    timeout=(min(_CONNECT_S, self.timeout_s), self.timeout_s),
                    allow_redirects=False,
                    **settings,
                ) as response:
                    names = {name.lower(): value for name, value in response.headers.items()}
                    body = self._read(response, deadline)
                answer.set_result(Reply(response.status_code, names, body, peer))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=exchange, daemon=True).start()
        try:
            return answer.result(self.timeout_s + _GRACE_S)
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise no_answer(error, peer, self.timeout_s) from None

    def _session(self) -> requests.Session:
        import requests

        if not hasattr(self._local, "session"):
            self._local.session = requests.Session()
            self._local.session.headers["User-Agent"] = f"twogate/{__version__}"
            # `_follow` decides on redirects, so the session is not to read or prepare any.
            self._local.session.get_redirect_target = lambda _: None
            # Reading the environment for proxies costs more than a query does, so it is read once.
            self._local.settings = {}
        return cast("requests.Session", self._local.session)

    def _read(self, response: requests.Response, deadline: float) -> bytes:
        body = bytearray()
        while piece := response.raw.read1(limits.MIB, decode_content=True):
            body += piece
            if len(body) > self.reply_bytes:
                problem = f"the reply of {self.service} is over {self.reply_bytes:,} bytes"
                raise HttpError(problem, "Ask for less at a time.", Reply(413, {}, b""))
            if time.monotonic() > deadline:
                raise TimeoutError
        return bytes(body)


def _moved(url: str, reply: Reply) -> str:
    try:
        moved = urljoin(url, reply.headers["location"])
    except ValueError:
        moved = ""
    if not is_http_url(moved):
        raise HttpError(f"{reply.peer} redirects to something that is not an HTTP URL", "", reply)
    return moved
