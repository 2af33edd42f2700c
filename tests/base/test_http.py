import gzip
import socket
import threading

import pytest

from support.loopback import Response, in_turn, refusing_url, serve
from twogate.base.http import Client, HttpError

pytestmark = pytest.mark.usefixtures("waits")


def test_a_path_is_added_to_the_clients_url_and_headers_go_along():
    with serve(lambda _: {"ok": 1}) as server:
        client = Client("API", server.url + "/prefix/", {"X-Key": "k"})
        assert client.get("/v1/x", params={"a": "b c"}).json() == {"ok": 1}
    (request,) = server.requests
    assert (request.path, request.query) == ("/prefix/v1/x", {"a": "b c"})
    assert request.headers["x-key"] == "k"


@pytest.mark.parametrize("trouble", [Response(503), Response(429), Response(0)])
def test_a_get_is_retried_a_bounded_number_of_times(trouble):
    with serve(in_turn(trouble, trouble, {"ok": 1})) as server:
        assert Client("API", server.url).get().status == 200
    with serve(in_turn(trouble)) as server, pytest.raises(HttpError):
        Client("API", server.url).get()
    assert len(server.requests) == 3


def test_a_bad_request_is_not_retried_and_quotes_the_complaint():
    refusal = Response(400, {"error": {"message": "no such model"}})
    with serve(in_turn(refusal)) as server, pytest.raises(HttpError, match="400: no such model"):
        Client("API", server.url).get()
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("trouble", "repeatable", "sent"),
    [(500, False, 1), (0, False, 1), (429, False, 3), (500, True, 3)],
)
def test_a_post_is_repeated_only_when_that_is_harmless(trouble, repeatable, sent):
    with serve(in_turn(Response(trouble))) as server, pytest.raises(HttpError):
        Client("API", server.url).post(json={}, repeatable=repeatable)
    assert len(server.requests) == sent


def test_a_post_that_never_connected_is_tried_again(waits):
    with refusing_url() as url, pytest.raises(HttpError, match="connection refused") as caught:
        Client("API", url).post(json={})
    assert (len(waits), caught.value.status, caught.value.exit_code) == (2, 0, 3)


def test_retry_after_is_obeyed_up_to_the_longest_wait(waits):
    with serve(in_turn(Response(429, headers={"Retry-After": 60}), {})) as server:
        Client("API", server.url).get()
        server.handler = in_turn(Response(429, headers={"Retry-After": 61}), {})
        with pytest.raises(HttpError, match="lifts in 61 s"):
            Client("API", server.url).get()
    assert waits == [60]


def test_a_vendors_rule_makes_its_own_refusal_a_wait(waits):
    with serve(in_turn(Response(403, headers={"X-Wait": 7}), {})) as server:
        Client("API", server.url, wait_rule=lambda reply: float(reply.headers["x-wait"])).post()
    assert waits == [7]


def test_a_vendors_wait_that_is_already_over_is_no_wait(waits):
    with serve(in_turn(Response(429), {})) as server:
        Client("API", server.url, wait_rule=lambda _: -5).get()
    assert waits == [0]


def test_an_error_shows_no_secret_even_if_the_server_echoes_it():
    def echo(request):
        return Response(404, f"no {request.path} {request.query} {request.headers['X-Key']}")

    with serve(echo) as server, refusing_url() as stopped:
        for base in (server.url, stopped):
            url = base.replace("//", "//me:hidden@") + "/hook/hidden-in-path?s=hidden-in-query"
            with pytest.raises(HttpError) as caught:
                Client("the webhook", url, {"X-Key": "hidden-in-header"}).post()
            assert base in str(caught.value)
            assert "hidden" not in str(caught.value)


def test_keys_do_not_follow_a_redirect_or_a_link_to_another_host():
    with serve(lambda _: {}) as other:
        with serve(in_turn(Response(302, headers={"Location": other.url}))) as server:
            client = Client("API", server.url, {"Authorization": "Bearer x", "X-Key": "k"})
            client.get()
            client.get(other.url + "/page/2")
            with pytest.raises(HttpError, match="redirects to"):
                client.post(json={"private": 1})
        assert len(other.requests) == 2
        assert not any(r.headers["Authorization"] or r.headers["X-Key"] for r in other.requests)


def test_a_post_stays_a_post_when_redirected_on_the_same_host():
    with serve(in_turn(Response(301, headers={"Location": "/new"}), {})) as server:
        Client("API", server.url, {"X-Key": "k"}).post("/old", json={"a": 1})
    last = server.requests[-1]
    assert (last.method, last.path, last.headers["X-Key"]) == ("POST", "/new", "k")
    assert last.json == {"a": 1}


def test_the_size_limit_counts_unpacked_bytes():
    packed = Response(200, gzip.compress(b"0" * 5000), {"Content-Encoding": "gzip"})
    with serve(in_turn(packed)) as server:
        assert len(Client("API", server.url, reply_bytes=5000).get().body) == 5000
        with pytest.raises(HttpError, match="over 4,999 bytes"):
            Client("API", server.url, reply_bytes=4999).get()


def test_a_reply_cut_short_is_an_error():
    short = Response(200, b"[1", {"Content-Length": 50})
    with serve(in_turn(short)) as server, pytest.raises(HttpError, match="broke off"):
        Client("API", server.url).get()


def test_a_silent_server_times_out():
    done = threading.Event()
    with serve(lambda _: done.wait(5)) as server:
        with pytest.raises(HttpError, match=r"did not answer within 0\.05 s"):
            Client("API", server.url, timeout_s=0.05, retries=0).get()
        done.set()


def test_the_environments_proxy_is_used_unless_the_host_is_exempt(monkeypatch):
    with serve(lambda _: "proxy") as proxy, serve(lambda _: "direct") as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert Client("API", server.url).get().text == "proxy"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert Client("API", server.url).get().text == "direct"


def test_netrc_serves_only_when_no_other_credentials_are_given(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password pass\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with serve(lambda request: request.headers["Authorization"]) as server:
        assert Client("API", server.url).get().text == "Basic bWU6cGFzcw=="
        assert Client("API", server.url, {"Authorization": "Bearer x"}).get().text == "Bearer x"


def test_a_login_page_is_not_taken_for_data():
    page = Response(200, "<html>Sign in</html>")
    with serve(in_turn(page)) as server, pytest.raises(HttpError, match="not answer in JSON"):
        Client("API", server.url).get().json()


@pytest.mark.parametrize("url", ["", "file:///data", "host:9090", "http://", "http://h:port"])
def test_only_http_addresses_are_used(url):
    with pytest.raises(HttpError, match="not an HTTP URL"):
        Client("API", url).get()


def test_a_server_that_drips_its_headers_is_given_up_on():
    done = threading.Event()

    def drip(listener):
        with listener.accept()[0] as peer:
            peer.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            for _ in range(600):
                if done.wait(0.05):
                    return
                peer.sendall(b"a")
            peer.sendall(b"\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, args=[listener], daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(HttpError, match=r"did not answer within 0\.3 s"):
            Client("Slow", url, timeout_s=0.3, retries=0).get()
        done.set()
