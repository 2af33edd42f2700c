"""Sending a request: time-outs, bounded retries, redirects and a limit on the reply."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from twogate.system import limits
from twogate.system.http.addresses import is_http_url, origin, same_site
from twogate.system.http.replies import (
    HttpError,
    NotSentError,
    Reply,
    no_answer,
    refusal,
    retry_after,
    secret_parts,
)

if TYPE_CHECKING:
    import requests

    from twogate.system.http.route import Route

_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_MOST_REDIRECTS = 5
_FIRST_WAIT_S = 0.25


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
        url = self._address(path)
        own = self.headers if not self.url or same_site(self.url, url) else {}
        sent = {**own, **(headers or {})}
        content = {"params": params, "data": data, "json": json}
        repeatable = repeatable or method not in ("POST", "PATCH")
        tries = 0
        while True:
            wait_s: float | None = None
            try:
                reply = self._follow(method, url, sent, content)
            except HttpError as error:
                failure, harmless = error, isinstance(error, NotSentError)
            else:
                if 200 <= reply.status < 300 or reply.status in accept:
                    return reply
                ruled = self.wait_rule(reply) if self.wait_rule else None
                harmless = ruled is not None or reply.status == 429
                wait_s = retry_after(reply) if ruled is None else ruled
                failure = refusal(reply, secret_parts(url, sent), harmless, wait_s)
            if wait_s is None:
                wait_s = _FIRST_WAIT_S * 3**tries
            may_repeat = failure.may_pass and (repeatable or harmless)
            if not may_repeat or tries >= self.retries or wait_s > self.longest_wait_s:
                raise failure
            time.sleep(max(wait_s, 0))
            tries += 1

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
        """Redirects are followed here: requests would turn a POST into a GET that "succeeds",
        and would pass a vendor's key header on to another host."""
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
        import urllib3

        peer = f"{self.service} at {origin(url)}"
        deadline = time.monotonic() + self.timeout_s
        try:
            with self._route(origin(url)).send(method, url, headers, content) as response:
                names = {name.lower(): value for name, value in response.headers.items()}
                return Reply(response.status_code, names, self._read(response, deadline), peer)
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise no_answer(error, peer, self.timeout_s) from None

    def _route(self, site: str) -> Route:
        from twogate.system.http.route import Route

        routes: dict[str, Route] = vars(self._local).setdefault("routes", {})
        if site not in routes:
            routes[site] = Route(site, self.timeout_s, self.ca_file)
        return routes[site]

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
