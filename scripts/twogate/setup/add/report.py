"""What `add` says that it did."""

from collections.abc import Iterator

from twogate.base.reading import shown
from twogate.base.text import counted, listed, one_line, suggested
from twogate.home.locate import Home
from twogate.setup.add.command import Added
from twogate.setup.add.draft import Section

_MOST_NAMED = 8
_MOST_LEFT_OUT = 20


def added_report(added: Added, home: Home, has_evidence: bool) -> str:
    name, plan = added.healthcheck.name, added.plan
    path, metrics = shown(home.healthcheck(name)), counted(len(plan.metrics), "metric")
    if added.is_new:
        lines = [
            f"Wrote {path} ({added.healthcheck.source_type}{f', {metrics}' * bool(plan.metrics)})."
        ]
    else:
        lines = [f"Added {metrics} to {path}."]
    lines += [f"- {line}" for section in filter(None, plan.sections) for line in _found(section)]
    if plan.thresholds:
        thresholds = counted(len(set(plan.thresholds)), "hard threshold")
        lines.append(f"The alert rules gave {thresholds}, in {shown(home.baselines)}.")
    if plan.left_out:
        lines += ["Left out:", *(f"- {each}" for each in plan.left_out[:_MOST_LEFT_OUT])]
        if more := plan.left_out[_MOST_LEFT_OUT:]:
            lines.append(f"- Also {', '.join(each.partition(':')[0] for each in more)}.")
    lines += dict.fromkeys(plan.advice)
    lines += [] if has_evidence else plan.calls_advice
    if plan.metrics:
        lines.append(f"Correct these guesses there, then run: {suggested('refresh', name)}")
    else:  # a fleet, or nothing new: there is nothing to learn
        lines.append(f"Next, run: {suggested('check', name)}")
    return "\n".join(map(one_line, lines))


def _found(section: Section) -> Iterator[str]:
    if not section.title:
        for table in section.metrics[:_MOST_NAMED]:
            role = f", as {table['role']}" if "role" in table else ""
            limit = f", full at {table['limit']}" if isinstance(table.get("limit"), str) else ""
            yield f"{table['name']}: {table['kind']}{role}{limit}"
        if more := section.metrics[_MOST_NAMED:]:
            yield f"and {len(more)} more"
        return
    what = [str(table["name"]) for table in section.metrics]
    what += ["calls"] * bool(section.calls) + ["changes"] * bool(section.changes)
    whose = f", for {section.named}" if section.components else ""
    yield f"{section.title}: {listed(what, most=_MOST_NAMED)}{whose}"
