"""From a real service's failure, through HAProxy and Prometheus, to a delivered message."""

import sys
import time
from contextlib import ExitStack, contextmanager
from threading import Event, Thread

from support import program, run, servers
from support.oncall import until, watching
from support.programs import address, get, running

PROXY = """
defaults
  mode http
  retries 0
  timeout connect 10s
  timeout client 10s
  timeout server 10s
frontend shop
  bind {front}
  default_backend pages
backend pages
  server one {app}
frontend stats
  bind {stats}
  http-request use-service prometheus-exporter
"""
MOST_REQUESTS = 3000


@contextmanager
def visitors(front):
    """About five requests a second, until the block ends."""
    done = Event()

    def visit():
        for _ in range(MOST_REQUESTS):
            get(front, "/cfg")
            if done.wait(0.2):
                return

    thread = Thread(target=visit)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_service_that_dies_in_its_first_minute_is_told_with_nothing_written_by_hand(
    oncall, tmp_path_factory
):
    folder, front, app, stats = tmp_path_factory.mktemp("live"), address(), address(), address()
    (folder / "cfg").write_text(PROXY.format(front=front, app=app, stats=stats))
    proxy = [program("haproxy", "/usr/sbin/haproxy"), "-db", "-f", "cfg"]
    pages = [sys.executable, "-m", "http.server", "--bind", *app.split(":")]
    with ExitStack() as stack:
        service = stack.enter_context(ExitStack())
        service.enter_context(running(folder, pages, app))
        stack.enter_context(running(folder, proxy, front, stats))
        stack.enter_context(visitors(front))
        url = stack.enter_context(servers.prometheus({}, scrape=stats)).url
        scraped = "/api/v1/query?query=count_over_time(up[5m])>20"
        until(lambda: get(url.removeprefix("http://"), scraped).json()["data"]["result"], "scrapes")
        run("add", "shop", url, code=0)
        watch = stack.enter_context(watching(oncall.home, "--every", "3s", "--format", "json"))
        watch.more_checks()
        assert not oncall.chat.requests
        service.close()
        died_at = time.time()
        until(lambda: oncall.chat.requests, "a message")
        print(f"told after {time.time() - died_at:.0f} s")
    message = oncall.chat.requests[0].json
    assert "of requests fail" in message["headline"]
    assert "Issue: ISS-001" in message["text"]
    assert [issue.status for issue in oncall.issues] == ["open"]
