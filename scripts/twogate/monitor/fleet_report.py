"""What is a fleet's own in the report that a person reads: its skills, and their errors."""

from collections import Counter
from collections.abc import Iterator

from twogate.base.text import code_span, counted, one_line, suggested
from twogate.base.text import escape_markdown as plain
from twogate.base.times import short_time
from twogate.model import skill_text
from twogate.model.report import Anomaly, Incident
from twogate.model.signatures import NO_USABLE_ERROR
from twogate.monitor.report_form import Form, finding_line


class FleetForm(Form):
    """A fleet is told skill by skill, and is never shortened to fit a screen."""

    def fitted(self) -> str:
        return self.text()

    def _verdict(self) -> str:
        return skill_text.short_of_healthy(self.report) or super()._verdict()

    def _period(self) -> str:
        return "at"

    def _headline(self, lead: Incident) -> str:
        return f"{lead.title.rstrip('.')} ({lead.severity})."

    def _impact(self) -> list[str]:
        skills, unread = self.report.skills or {}, {gap.subject for gap in self.report.unknown}
        counts = Counter(health.status for health in skills.values())
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        unrun = [n for n, each in skills.items() if each.status == "NO DATA" and n not in unread]
        lines = [f"{counted(len(skills), 'skill')}: {tally}"] if skills else []
        return lines + [f"Not yet run: {plain(', '.join(unrun))}"] * bool(unrun)

    def _incidents(self) -> Iterator[list[str]]:
        titled = False  # after a title, a lone finding needs one too, or it reads as of the group
        for incident in self.report.incidents[: self.rows]:
            rows = [_finding(each, incident) for each in self._findings_of(incident)]
            titled |= len(rows) > 1
            yield [f"### {plain(incident.title)}", ""] * titled + self._bullets(rows)

    def _causes(self) -> Iterator[list[str]]:
        yield self._bullets([self._cause(incident) for incident in self.report.incidents])

    def _cause(self, incident: Incident) -> str:
        lead = self._findings_of(incident)[0]
        count, name = len(incident.subjects), plain(lead.subject)
        if incident.note:
            return plain(incident.note)
        sentences = []
        if lead.change:
            when, what = short_time(lead.change.at, self.report.at), plain(lead.change.what)
            sentences.append(f"{name} got worse after a change at {when}: {what}.")
        cause = (incident.cause or lead.cause).rstrip(".")
        is_the_change = lead.change and lead.change.kind == "model" and incident.cause != lead.cause
        if cause and not is_the_change:
            some = skill_text.part_with_cause(incident, self.report.findings)
            shared = f"{plain(cause)} ({some or f'shared by {count} skills'})."
            sentences.append(shared if count > 1 else f"{name}: {plain(cause)}.")
        whom = name if count == 1 else counted(count, "skill")
        text = " ".join(sentences) or f"Unproven for {whom}: no error or change says why."
        return f"{text} {plain(incident.precedent)}".rstrip()

    def _next_step(self) -> str:
        step = super()._next_step()
        if costly := next((f for f in self.report.findings if f.kind == "cost"), None):
            command = suggested("accept", self.targets[self.report.healthcheck], costly.subject)
            step += f"\n\nIf the new cost is intended, accept it: {code_span(one_line(command))}"
        return step


def _finding(finding: Anomaly, incident: Incident) -> str:
    needless = "", incident.cause, NO_USABLE_ERROR.text * incident.systemic
    remark = f" Error: {plain(finding.cause)}." * (finding.cause not in needless)
    remark += "".join(f" Also {plain(signal)}." for signal in finding.moved_with)
    return finding_line(finding, f"{remark} Action: {finding.action}.")
