"""A small HTTP server on a free loopback port, for standing in for a vendor's API.

    with serve(lambda request: {"ok": True}) as server:
        ...  # call server.url, then look at server.requests

A handler returns a Response, or any other value to send it as JSON with status 200.
"""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message  # looked up without regard to case
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


@dataclass
class Response:
    """`body` is sent as it is if bytes or text, else as JSON. Status 0 hangs up unanswered."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)


def in_turn(*responses):
    """A handler that gives these answers in order, and the last one from then on."""
    waiting = list(responses)
    return lambda _: waiting.pop(0) if len(waiting) > 1 else waiting[0]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def refusing_url():
    """The URL of a port that is held but not listening, as that of a stopped server."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@contextmanager
def serve(handler):
    """Yields the server, with `url`, `requests` and a replaceable `handler`.

    An exception in the handler, such as a failed assertion, is raised again on leaving.
    """
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Exchange)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.handler, server.requests, server.failures = handler, [], []
    thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
    if server.failures:
        raise server.failures[0]


class _Exchange(BaseHTTPRequestHandler):
    def _answer(self):
        address = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        query = dict(parse_qsl(address.query))
        request = Request(self.command, address.path, query, self.headers, body)
        self.server.requests.append(request)
        try:
            response = self.server.handler(request)
        except Exception as failure:
            self.server.failures.append(failure)
            response = Response(400, f"the stand-in failed: {failure!r}")
        if not isinstance(response, Response):
            response = Response(200, response)
        if response.status:
            with suppress(ConnectionError):  # the client may have given up by now
                self._send(response)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def _send(self, response):
        body, kind = response.body, "text/plain"
        if not isinstance(body, bytes | str):
            body, kind = json.dumps(body), "application/json"
        body = body.encode() if isinstance(body, str) else body
        self.send_response(response.status)
        headers = {"Content-Type": kind, "Content-Length": len(body), **response.headers}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
