import os
import time
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from support import servers
from support.vendors import DATADOG_KEYS
from twogate.system.http import client


@pytest.fixture(autouse=True)
def _own_credentials_and_no_waits(monkeypatch):
    for name, value in DATADOG_KEYS.items():
        monkeypatch.setenv(name, value)
    for name in ("PGPASSWORD", "PROMETHEUS_PASSWORD", "PROMETHEUS_TOKEN"):
        monkeypatch.setenv(name, "")  # so that what `add` lends to the process is taken back
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)
    if find_spec("botocore"):
        monkeypatch.setattr(
            "botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0
        )


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses between HTTP tries, noted but not sat through."""
    waited = []
    clock = SimpleNamespace(sleep=waited.append, monotonic=time.monotonic)
    monkeypatch.setattr(client, "time", clock)
    return waited


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres() as server:
        yield server


@pytest.fixture(scope="session")
def moto():
    with servers.moto() as url:
        yield url
