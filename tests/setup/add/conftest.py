import pytest

from support import run, servers
from support.backends import START
from twogate.base.times import iso
from twogate.home.healthcheck import parse_healthcheck
from twogate.model.series import Series
from twogate.sources import metric_source


class Drafted:
    """What `add` printed and wrote, and what its queries give."""

    def __init__(self, home, sources, at):
        self.at = at
        self.printed = run("add", "web", *sources, "--at", iso(at), code=0).stdout
        self.text = (home / "healthchecks" / "web.md").read_text()
        self.healthcheck = parse_healthcheck(self.text, "web", "web.md", home)
        self.metrics = {metric.name: metric for metric in self.healthcheck.metrics}

    def series(self, name):
        source = metric_source(self.healthcheck)
        found = list(source.fetch([self.metrics[name]], self.at - 900, self.at))
        assert all(isinstance(each, Series) for each in found), found
        return found

    def latest(self, name):
        """The newest value of each component; of one with several series, the highest."""
        found = sorted((round(each.values[-1], 6), each.component) for each in self.series(name))
        return {component: value for value, component in found}


@pytest.fixture(scope="module")
def case_url(request):
    """The URL of one of the module's CASES, which a label keeps apart from the others."""
    names = list(cases := request.module.CASES)
    series = {
        name.replace("{", f'{{case="{names.index(case)}",', 1): samples
        for case, own in cases.items()
        for name, samples in own.items()
    }
    with servers.prometheus(series) as server:
        yield lambda case: f"{server.url}?case={names.index(case)}"


@pytest.fixture
def add(home):
    return lambda *sources, at=START + 3600: Drafted(home, sources, at)
