"""What the tests on a skill saw, in words. The text is plain: each output escapes it itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from string import Formatter
from typing import TYPE_CHECKING, Any

from twogate.base.text import counted, number, percent
from twogate.base.times import age, duration, iso_date, short_time
from twogate.model.prices import dollars

if TYPE_CHECKING:
    from twogate.model.report import Anomaly, Incident, Report
    from twogate.model.rules import ChronicEntry

_SINCE = " since {start:time}"
_CHANGE = "{aspect} {old} to {new}"
_QUOTE = (': "{quote}"', " ({where})")
_GREW = "; {0} rose from {{old_{1}:,.0f}} to {{{1}:,.0f}} a run"
_TURNED = (
    "{{{0}:if}}{1} {{before:{2}}} in {{runs_before:run}} before, "
    "{{after:{2}}} in {{runs_after}} after"
)

# Each test's sentence, as clauses. A clause is left out if the test did not see all that it names.
# Where one has alternatives, between bars, the first that can be written is. `{name:if}` writes
# nothing, and `{name:run}` counts runs; `_FORMS` has the other forms.
_SENTENCES: Mapping[str, Sequence[str]] = {
    "ran": ("last ran {ran_s:age} ago",),
    "idle": ("last ran {ran_s:age} ago; it has no schedule",),
    "never-ran": ("has never run",),
    "never-finished": ("has never finished a run",),
    "not-since-start": ("has not run since the fleet started at {start:time}",),
    "unread": ("its latest runs could not be read",),
    "overwritten": ("the snapshot is from a later time",),
    "streak": (
        "{dated:if}failed {failures} times in a row since {start:time}"
        "|failed {failures} times in a row, last at {latest:time}|failed at {latest:time}",
        "; last success {success:time}|; it has never succeeded",
        "; still failing after {failing_s:span}|; no success for {no_success_s:span}",
        "{unrecorded:if}, and the first failure is not on record",
    ),
    "partial": ("succeeded only in part at {start:time}", "{never:if}; it has never succeeded"),
    "in-part": ("failed, or succeeded only in part, {runs} times in a row", _SINCE),
    "repaired": (
        "failed at {start:time}, and has not run since its repair",
        "{never:if}; it has never succeeded",
    ),
    "cancelled": (
        "{runs:run} in a row ",
        "{interrupted:if}interrupted|cancelled",
        _SINCE,
        "; last outcome {outcome:time}|; none has finished",
    ),
    "rate": (
        "success rate {rate:%} ",
        "{latest:if}({successes:n} of its last {runs} runs)"
        "|{lifetime:if}({successes:n} of {runs} lifetime runs)"
        "|{totals:if}({successes:n} of {runs} runs in the saved totals)"
        "|(as the state file gives it)",
        "; last failed {failure:time}",
        "{failure:if}, with {since:success} since",
    ),
    "changes": (
        "changed between success and failure {changes:time count} "
        "in {runs} runs since {start:time}",
    ),
    "missed": (
        "has not finished a run since {outcome:time}; it has no schedule, but used to run about "
        "every {gap_s:age}|{more:if}missed at least {slots:slot} since {start:time}"
        "|missed {slots:slot} since {start:time}",
        ", with pauses of up to {pause_s:age}|{gap_s:if}|; last outcome {outcome:time}"
        "|; it has never run",
        "; {cancelled:run} cancelled",
        "; dispatched {sent:time} but never finished",
    ),
    "unfinished": ("dispatched at {start:time}, and not finished after {waited_s:age}",),
    "skips": ("ran for only {ran} of its last {slots} slots",),
    "stopped": (
        "may have stopped: it ran about every {gap_s:age} until {outcome:time}, and not since; "
        "it has no schedule",
    ),
    "threshold": ("past its hard threshold ({value:n}, limit {limit})",),
    "budget": ("over its budget ({value:$}, limit {limit})",),
    "unpriced": (
        "its budget ({limit}) cannot be checked: ",
        "{model} has no price. Add a row under Prices in baselines.md"
        "|{spent:if}its runs name no model. Add `model` or `cost_usd` to them"
        "|its runs give neither a cost nor tokens",
    ),
    "undelivered": ("succeeded, but its result was not delivered in {runs:run}", _SINCE, *_QUOTE),
    "refused": ("succeeded, but a credential was refused in {runs:run} in a row", _SINCE, *_QUOTE),
    "failed": ("succeeded, but its own log tells of a failure in {runs:run}", _SINCE, *_QUOTE),
    "tool-errors": (
        "succeeded, but {errors:.0f} of {calls:.0f} tool calls failed ({share:%}",
        ", usually {usual:%}",
        ") in {runs:run} since {start:time}",
        *_QUOTE,
    ),
    "corrections": (
        "needed a person to step in during {corrected:.0f} of {runs:run} since {start:time}",
        ", usually {usual:%}",
        "; {interrupted} interrupted",
        "; {refused_calls} had a tool call refused",
        "; {run_again} run again at once",
    ),
    "mean-score": ("mean score {mean:.3g} of 5 over {runs:run}",),
    "eval": ("failed the eval '{name}'", " and {more} more", " at {latest:time}", ": {quote}"),
    "latest": ("scored {score:n} of 5 on its latest successful run", ": {quote}"),
    "flag": ("flagged {flag} {runs:time count} running",),
    "fall": (
        "mean score fell to {after:.1f} in the last {runs_after} runs, "
        "from {before:.1f} in the {runs_before} before",
    ),
    "drift": (
        "mean score drifted to {mean:.1f} over {runs:run}, "
        "from a reference of {reference:.1f} ({scores} earlier scores)",
    ),
    "cost": (
        "costs {usd:$}|costs {weight:weight}",
        "{runs:if} a run| a day",
        ", {factor:2} times its usual ",
        "{usd:if}{usual:$}|{usual:weight}",
        ", in {runs:run} since {start:time}|, in {days:day} since {start:date}",
        " ({extra:$} extra so far{uncached:if}; cached tokens are not counted)"
        "| ({extra:$} extra so far)",
        *(
            _GREW.format(name.replace("_", " "), name)
            for name in ("cached_tokens", "input_tokens", "output_tokens", "tool_calls")
        ),
    ),
    "moved": ("{measure} {way} from {before:3} to {after:3} in its last {runs_after:run}",),
    "turn": (
        _CHANGE + ": ",
        _TURNED.format("rate", "success rate", "%"),
        _TURNED.format("score", "mean score", ".1f"),
        _TURNED.format("evals", "evals passed", "%"),
        _TURNED.format("usd", "cost a run", "$"),
        _TURNED.format("weight", "cost a run", "weight"),
        _TURNED.format("tools", "tool errors", "%"),
    ),
    # Of a whole period, in `analytics` and `review`.
    "disused": ("last used {idle_s:age} ago, after {runs} runs in {used_s:age}",),
    "unused": ("{installed:if}installed|enabled", " {age_s:age} ago"),
    "no-run": ("{slots:slot} due and no run", "; it last ran {outcome:time}|; it has never run"),
    "all-failed": ("all {runs} runs failed",),
    "few-succeeded": ("{successes:n} of {runs} runs succeeded",),
    "few-finished": ("{runs:run} finished of {slots} scheduled",),
    "all-skipped": ("{runs} runs; every logged exit ({exits}) is a skip",),
    "too-many": ("{runs} runs for {slots:slot}",),
    "dead": (
        "its last {failures} runs failed, as did nearly all before"
        "|none of its {runs} runs succeeded",
    ),
    "many-tool-errors": ("{errors} of its {calls} tool calls failed ({share:%})",),
    "gap": (
        "accuracy is {mean:.2f} on average but {worst:.2f} in ",
        "its worst {stretch} runs|its lowest grade",
        "; its last {steady} were steady",
    ),
    "falling": ("accuracy fell from {before:.2f} to {after:.2f} in its last {runs_after} runs",),
    "erratic": ("accuracy varies by {spread:.2f} (standard deviation) from run to run",),
    "slower": (
        "its usual duration rose from {before:3} s to {after:3} s in its last {runs_after:run}",
    ),
}
_FORMS: Mapping[str, Callable[[Any], str]] = {
    "if": lambda value: "",
    "n": lambda value: number(value, 9) if value % 0.5 == 0 else number(value),
    "2": lambda value: number(value, 2),
    "3": lambda value: number(value, 3),
    "%": percent,
    "$": dollars,
    "weight": "{:,.0f} weighted tokens".format,
    "age": age,
    "span": duration,
    "date": iso_date,
    "time count": lambda count: counted(count, "time"),
    "success": lambda count: counted(count, "success", "successes"),
    "run": lambda count: counted(count, "run"),
    "day": lambda count: counted(count, "day"),
    "slot": lambda count: counted(count, "slot"),
}
_TROUBLES = {
    "failing": "is failing",
    "silent": "has stopped running",
    "flapping": "fails on and off",
    "quality": "is giving poor output",
    "threshold": "is past a hard threshold",
    "cost": "costs much more than it used to",
    "broken": "succeeds, but is not doing its job",
}
# What each kind of group has in common: its title, and its cause if the errors do not give one.
_GROUPS = {
    "outage": ("Outage: {count} skills {name}, {working} working", ""),
    "aftermath": ("After an outage: {count} skills have yet to recover from it", ""),
    "model": ("{count} skills turned worse on a new model", "{name}"),
    "breakage": ("{count} skills succeed, but are not doing their job", ""),
    "error": ("{count} skills fail with the same error", ""),
    "host": ("{count} skills fail on {name}", "errors from {name}"),
    "need": ("{count} unhealthy skills are tied to {name}", "dependency {name}"),
}


class _Clause(Formatter):
    def __init__(self, at: float) -> None:
        self.at = at

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec == "time":
            return short_time(value, self.at)
        return _FORMS[format_spec](value) if format_spec in _FORMS else format(value, format_spec)

    def write(self, clause: str, seen: Mapping[str, Any]) -> str:
        for alternative in clause.split("|"):
            with suppress(KeyError):
                return self.vformat(alternative, (), seen)
        return ""


def evidence(anomaly: Anomaly) -> str:
    """The clause that follows the skill's name."""
    clauses, seen = _Clause(anomaly.at), {"start": anomaly.start, **anomaly.seen}
    return "".join(clauses.write(clause, seen) for clause in _SENTENCES[anomaly.rule])


def change(turn: Anomaly) -> str:
    """As in `version 1.3 to 1.4`."""
    return _CHANGE.format_map(turn.seen)


def short_of_healthy(report: Report) -> str:
    """As in `no findings, 1 WARNING`. Empty unless the verdict is healthy and some skill is not."""
    unwell = Counter(s.status for s in (report.skills or {}).values() if s.status != "HEALTHY")
    counts = [f"{count} {status}" for status, count in unwell.items()]
    return ", ".join(["no findings", *counts]) if counts and report.verdict == "healthy" else ""


def title(finding: Anomaly) -> str:
    never_ran = finding.kind == "silent" and "outcome" not in finding.seen
    trouble = "is scheduled, but has never run" if never_ran else _TROUBLES[finding.kind]
    return f"{finding.subject} {trouble}"


def group(link: str, count: int, name: str = "", working: int = 0) -> list[str]:
    """The title and the cause of an incident of skills that have `link` in common."""
    return [text.format(count=count, name=name, working=working) for text in _GROUPS[link]]


def part_with_cause(incident: Incident, findings: Sequence[Anomaly]) -> str:
    """How many of an incident's skills have its cause; empty if it is that of them all."""
    count = len(incident.subjects)
    having = sum(f.cause == incident.cause for f in findings if f.subject in incident.subjects)
    return f"in {having} of {count} skills" if 0 < having < count else ""


def misfit_note(
    entries: Sequence[ChronicEntry], trouble: Anomaly, measures: Mapping[str, float]
) -> str:
    """Says that the entries measure another kind of trouble, and gives a ceiling that would do.
    `measures` are those that fit this trouble, the plainest first."""
    names = ", ".join(f'"{entry.title}"' for entry in entries)
    note = f"{names} does not mute {trouble.subject}, as its ceiling does not measure this trouble"
    for name, value in measures.items():
        falls = name in ("success_rate", "score", "mean_score")
        if value:
            ceiling = (
                f"{name} < {number(value / 2, 2)}" if falls else f"{name} > {number(2 * value, 2)}"
            )
            return f"{note} ({trouble.kind}). One that does: {ceiling}"
    return f"{note} ({trouble.kind})."
