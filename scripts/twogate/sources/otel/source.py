"""Source `otel`: a file of OTLP JSON, or a folder of them, as a collector exports them."""

from dataclasses import dataclass
from pathlib import Path

from twogate.base.errors import InputError
from twogate.base.reading import shown
from twogate.model.runs import Fleet
from twogate.model.series import Healthcheck, Missing
from twogate.sources.agent_paths import json_files
from twogate.sources.agent_work import runs_of
from twogate.sources.otel import claude_events, spans
from twogate.sources.otel.otlp import LOGS, SPANS, records_in, requests_in

_NAME_THEM = (
    f"Claude Code exported some skills as '{claude_events.UNNAMED}', so they are judged as one; "
    "set OTEL_LOG_TOOL_DETAILS=1 where it runs to have their names"
)


def connect(healthcheck: Healthcheck) -> "OtlpFiles":
    healthcheck.source.allow({"type", "timezone", "path"})
    return OtlpFiles(healthcheck.source.path("path", healthcheck.root))


@dataclass(frozen=True)
class OtlpFiles:
    path: Path

    def read(self, until: float) -> Fleet:
        notes: list[str] = []
        found_spans, events, missing = self._records(notes)
        of_agents = list(spans.works_in(found_spans, until))
        works = [*of_agents, *claude_events.works_in(events, until)]
        runs, outside = runs_of(works, until)
        if any(run.skill == claude_events.UNNAMED for run in runs):
            notes.append(_NAME_THEM)
        if not runs:
            why = (
                f"{shown(self.path)} has no finished run in its {len(found_spans)} spans and "
                f"{len(events)} Claude Code events; a run needs gen_ai.* attributes, or a skill"
            )
            missing.append(Missing("otel", why))
        # People call Claude Code's skills when they like, but an agent may well run on a timer.
        return Fleet(
            tuple(runs),
            missing=tuple(missing),
            notes=tuple(notes),
            on_demand=not of_agents,
            outside_skills=outside,
        )

    def _records(
        self, notes: list[str]
    ) -> tuple[list[spans.Span], list[claude_events.Event], list[Missing]]:
        """The spans, the events, and the files of a folder that could not be read."""
        found_spans: list[spans.Span | None] = []
        events: list[claude_events.Event | None] = []
        missing = []
        for file in json_files(self.path) if self.path.is_dir() else [self.path]:
            try:
                for request in requests_in(file, notes):
                    found_spans += (spans.read_span(*each) for each in records_in(request, SPANS))
                    events += (claude_events.read_event(*e) for e in records_in(request, LOGS))
            except InputError as error:
                if file == self.path:
                    raise
                missing.append(Missing(file.name, str(error)))
        return list(filter(None, found_spans)), list(filter(None, events)), missing
