import pytest

from support.loopback import serve
from support.oncall import OnCall


@pytest.fixture
def chat(monkeypatch):
    with serve(lambda _: "ok") as server:
        monkeypatch.setenv("TWOGATE_NOTIFY_WEBHOOK", server.url)
        yield server


@pytest.fixture
def oncall(home, chat):
    return OnCall(home, chat)
