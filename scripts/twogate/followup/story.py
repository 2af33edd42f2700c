"""One healthcheck's news with its links, and the wording that messages and alerts share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from twogate.base.text import capped, one_line
from twogate.base.times import age
from twogate.followup.issues import LedgerResult
from twogate.followup.news import News, Notice
from twogate.followup.trouble import Trouble
from twogate.model.report import Anomaly, Incident, Report

NAMED = 5  # the most names in one line


@dataclass(frozen=True)
class Story:
    """One healthcheck's news, with the links that go with it."""

    news: News
    ledger: LedgerResult = field(default_factory=LedgerResult)
    runbooks: Mapping[str, str] = field(default_factory=dict)  # by subject; "" for all the rest

    @property
    def report(self) -> Report:
        return self.news.report

    @property
    def notice(self) -> Notice:
        return self.news.notice

    @property
    def troubles(self) -> Mapping[str, Trouble]:
        return self.news.troubles

    @cached_property
    def open(self) -> dict[str, Trouble]:
        """The troubles that are still owed their all-clear."""
        return {subject: each for subject, each in self.news.state.told.items() if each.is_open}

    @cached_property
    def findings(self) -> dict[str, Anomaly]:
        return {finding.subject: finding for finding in self.report.findings}

    @cached_property
    def incidents(self) -> dict[str, Incident]:
        return {s: incident for incident in self.report.incidents for s in incident.subjects}

    def runbook(self, subject: str) -> str:
        return self.runbooks.get(subject) or self.runbooks.get("", "")

    def blind_lines(self, subjects: Sequence[str], named: int) -> list[str]:
        """Returns a line each for bad input, troubles that are out of sight, and other unknowns."""
        report = self.report
        is_broken = bool(report.error) and report.healthcheck in subjects
        lines = [f"Not all could be checked: {one_line(report.error, 300)}"] if is_broken else []
        rest = [s for s in subjects if not (is_broken and s == report.healthcheck)]
        for label, some in (
            ("Lost sight of open trouble", [s for s in rest if s in self.open]),
            ("Still cannot be judged", [s for s in rest if s not in self.open]),
        ):
            lines += [f"{label}: {_unknowns(report, some, named)}"] if some else []
        return lines


def name_list(names: Sequence[str], named: int) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(capped(names, named)) if named else str(len(names))


def _unknowns(report: Report, subjects: Sequence[str], named: int) -> str:
    wanted = set(subjects)
    gaps = [gap for gap in report.unknown if gap.subject in wanted]
    why = next((gap.why for gap in (*gaps, *report.unknown)), report.error)
    what, owners = name_list(subjects, named), [gap.component for gap in gaps]
    if len(owners) > named > 0 and all(owners):
        what = f"{len(subjects)} series of {name_list(owners, named)}"
    return f"{what} ({one_line(why, 200)})" if why and named else what


def stale_line(report: Report) -> str:
    old = f"{age(report.stale_age_s)} old" if report.stale_age_s else "stale"
    return f"The baselines are {old}. Run: twogate refresh {report.healthcheck}"
