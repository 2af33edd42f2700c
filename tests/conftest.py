"""Every test runs in an empty folder, away from the real home, user files and cloud accounts."""

import os
import time
from types import SimpleNamespace

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from support import REPOSITORY
from twogate.base import http

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
# Hypothesis also draws on the constants of whichever modules are loaded, so its examples would
# depend on the order of the tests.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(
            ("TWOGATE_", "ANTHROPIC_", "OPENAI_", "GITHUB_", "GH_", "CLAUDE", "DD_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    environment = {
        "CLAUDE_CONFIG_DIR": str(tmp_path / "claude-config"),
        "CODEX_HOME": str(tmp_path / "codex-home"),
        # Marks the checkout as a replaceable copy, so that it is never taken for the home.
        "CLAUDE_PLUGIN_ROOT": str(REPOSITORY),
        "AWS_ACCESS_KEY_ID": "dummy-access-key",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
        "AWS_EC2_METADATA_DISABLED": "true",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_AUTHOR_NAME": "test",
        "GIT_AUTHOR_EMAIL": "test@example.com",
        "GIT_COMMITTER_NAME": "test",
        "GIT_COMMITTER_EMAIL": "test@example.com",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def home(tmp_path):
    """An empty home in the working directory."""
    (tmp_path / "references").mkdir()
    (tmp_path / "healthchecks").mkdir()
    return tmp_path


@pytest.fixture
def waits(monkeypatch):
    """The pauses between HTTP tries, noted but not sat through."""
    waited = []
    clock = SimpleNamespace(sleep=waited.append, monotonic=time.monotonic)
    monkeypatch.setattr(http, "time", clock)
    return waited


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skips_under_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skips_under_ci((yield))


def _no_skips_under_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipped under CI: {report.longrepr}"
    return report
