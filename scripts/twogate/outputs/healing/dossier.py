"""The dossier: all that is known about an issue, for a person or a model."""

from twogate.analysis.fleet.quality import Mark
from twogate.analysis.healing.dossier import Dossier, Evidence
from twogate.analysis.healing.outputs import start_and_end
from twogate.outputs.healing.prose import safe, sentence
from twogate.system.secrets import mask
from twogate.text import code_block, counted, number
from twogate.times import iso, iso_date

_ERROR_CHARACTERS = 1500
_RESPONSE_CHARACTERS = 8000
_MOST_COMMITS = 10


def render_dossier(dossier: Dossier, at: float, level: int = 1) -> str:
    """With a `level` over 1 it is part of an issue, and quotes no response or output."""
    issue, mark = dossier.issue, "#" * level
    blocks = [
        f"{mark} Dossier for {issue.id}",
        f"{sentence(issue.title)} Category: {safe(dossier.category)}. Gathered at {iso(at)}.",
    ]
    if issue.root_cause:
        blocks.append(f"Cause on file: {sentence(issue.root_cause)}")
    for evidence in dossier.skills:
        blocks += [f"{mark}# {safe(evidence.skill)}", "\n".join(facts(evidence))]
        if "\n" in evidence.latest_error.strip() or len(evidence.latest_error) > 120:
            error = start_and_end(mask(evidence.latest_error), _ERROR_CHARACTERS)
            blocks += ["The latest error:", code_block(error)]
        if evidence.response_name and level == 1:
            response = start_and_end(mask(evidence.response), _RESPONSE_CHARACTERS)
            blocks.append(f"The response last received ({safe(evidence.response_name)}):")
            blocks.append(code_block(response))
        if evidence.output and level == 1:
            output = start_and_end(evidence.output, _RESPONSE_CHARACTERS)
            blocks += ["Its latest output:", code_block(output)]
    described = {evidence.skill for evidence in dossier.skills}
    if more := [name for name in issue.affected_skills if name not in described]:
        blocks.append(f"Also affected: {safe(', '.join(more))}.")
    if dossier.earlier:
        attempts = (
            f"- {iso_date(r.at)}, {r.issue}, {r.outcome}: {sentence(r.summary)}"
            for r in dossier.earlier
        )
        blocks += [f"{mark}# Earlier attempts", "\n".join(attempts)]
    return "\n\n".join(blocks)


def facts(evidence: Evidence) -> list[str]:
    """A Markdown list."""
    lines = [f"- **Runs:** {_runs(evidence)}"]
    if evidence.finding and not evidence.in_a_row:
        lines.append(f"- **Finding:** {sentence(evidence.finding)}")
    lines += [f"- **Error ({n}×):** {safe(error)}" for error, n in evidence.errors]
    lines += [f"- **Eval {safe(e.name)}:** {sentence(e.detail)}" for e in evidence.failed_evals]
    since = (
        "it last did well" if evidence.last_good != evidence.last_success else "its last success"
    )
    title = f"- **Commits since {since}:**" if evidence.last_good else "- **Latest commits:**"
    if evidence.commits is None:
        lines.append(f"{title} not known, without the skill's git history.")
    else:
        lines.append(title if evidence.commits else f"{title} none.")
        commits = evidence.commits[:_MOST_COMMITS]
        lines += [f"  - {c.id}, {iso_date(c.ts)}: {safe(c.subject)}" for c in commits]
    if evidence.scores:
        lines += ["- **Latest scores:**", *map(_score, evidence.scores)]
    return lines


def _runs(evidence: Evidence) -> str:
    last = evidence.last_success
    success = f"Last success: {iso(last)}." if last else "No success is on record."
    tally = f"{evidence.failures} of the last {counted(evidence.runs, 'run')} failed"
    if not evidence.failures and not evidence.in_a_row:
        return f"{evidence.runs} in the last week, and none failed. {success}"
    if evidence.in_a_row > evidence.failures:  # only the counters saw them
        return f"steady: {counted(evidence.in_a_row, 'failure')} in a row. {success}"
    pattern = "intermittent" if evidence.intermittent or not evidence.in_a_row else "steady"
    in_a_row = f", the last {evidence.in_a_row} in a row" if evidence.in_a_row > 1 else ""
    return f"{pattern}: {tally}{in_a_row}. {success}"


def _score(score: Mark) -> str:
    flags = f" ({safe(', '.join(score.flags))})" if score.flags else ""
    reason = f" {sentence(score.reason)}" if score.reason else ""
    return f"  - {iso_date(score.ts)}: {number(score.value)}/5{flags}.{reason}"
