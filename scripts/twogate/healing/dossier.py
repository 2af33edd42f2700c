"""The dossier: all that is known about an issue, for a person or a model."""

import glob
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from twogate.base.secrets import mask
from twogate.base.text import code_block, counted, number
from twogate.base.times import WEEK, iso, iso_date
from twogate.healing.context import HealingContext
from twogate.healing.output_checks import start_and_end
from twogate.healing.quoting import quoted, sentence
from twogate.healing.repository import Repository
from twogate.healing.skill_file import Skill
from twogate.healing.triage import went_wrong
from twogate.home.feedback.kept_outputs import read_output
from twogate.home.feedback.repairs import Repair
from twogate.home.feedback.scores import GOOD_SCORE
from twogate.investigate.skill_evidence import SCORES, evidence_for, recent_outputs
from twogate.judge.fleet.history import History, histories
from twogate.judge.fleet.quality import DatedScore, given_scores
from twogate.model.issue import Issue
from twogate.model.runs import Run
from twogate.model.signatures import signature

_SHOWN = 5
_MOST_SKILLS = 8  # of an outage's dozens, the rest would only repeat these
_MOST_COMMITS = 10
_ERROR_CHARACTERS, _RESPONSE_CHARACTERS = 1500, 8000


@dataclass(frozen=True)
class Evidence:
    """What is known of one skill, as Markdown."""

    skill: str
    facts: str  # fit for a pull request
    latest_error: Sequence[str]
    private: Sequence[str]  # responses, outputs and logs, which only a patch's author is shown


@dataclass(frozen=True)
class Dossier:
    issue: Issue
    category: str
    skills: tuple[Evidence, ...]
    earlier: tuple[Repair, ...]  # attempts on the same skills


def gather(
    context: HealingContext,
    repository: Repository | None,
    issue: Issue,
    category: str,
    findings: Mapping[str, str],
    repairs: Sequence[Repair],
) -> Dossier:
    """Collect the evidence on an issue. `findings` has what the check says of each skill."""
    known = histories(context.fleet)
    skills = [name for name in issue.affected_skills if name in known][:_MOST_SKILLS]
    evidence = [_evidence(context, repository, known[s], findings.get(s, "")) for s in skills]
    earlier = [each for each in repairs if each.is_attempt and set(each.skills) & set(skills)]
    return Dossier(issue, category, tuple(evidence), tuple(earlier[-_SHOWN:]))


def render_dossier(dossier: Dossier, at: float, level: int = 1) -> str:
    """The dossier as Markdown. With a `level` over 1, for an issue, it quotes no output or log."""
    issue, mark = dossier.issue, "#" * level
    blocks = [
        f"{mark} Dossier for {issue.id}",
        f"{sentence(issue.title)} Category: {quoted(dossier.category)}. Gathered at {iso(at)}.",
    ]
    if issue.root_cause:
        blocks.append(f"Cause on file: {sentence(issue.root_cause)}")
    for evidence in dossier.skills:
        blocks += [f"{mark}# {quoted(evidence.skill)}", evidence.facts, *evidence.latest_error]
        blocks += evidence.private if level == 1 else ()
    described = {evidence.skill for evidence in dossier.skills}
    if more := [name for name in issue.affected_skills if name not in described]:
        blocks.append(f"Also affected: {quoted(', '.join(more))}.")
    if dossier.earlier:
        attempts = (
            f"- {iso_date(r.at)}, {r.issue}, {r.outcome}: {sentence(r.summary)}"
            + " It did not hold." * bool(r.relapse)
            for r in dossier.earlier
        )
        blocks += [f"{mark}# Earlier attempts", "\n".join(attempts)]
    return "\n\n".join(blocks)


def saved_response(context: HealingContext, skill: Skill) -> Path | None:
    """The newest file where the skill says that it saves, or else `memory/responses/SKILL.*`."""
    # A skill saves into its own fleet's memory, even when twogate's home is elsewhere.
    usual = f"responses/{glob.escape(skill.name)}.*"
    places = [(context.root / "memory", usual), (context.memory, usual)]
    if skill.response:
        starts = (context.folder_of(skill.name), context.root)
        places = [(start, skill.response) for start in starts if start]
    homes = [
        each.resolve() for each in (context.root, context.memory, context.skills_folder) if each
    ]
    for start, pattern in places:
        matches = ((start / m).resolve() for m in glob.glob(pattern, root_dir=start))  # noqa: PTH207
        # It is shown to a model, so a skill cannot name just any file on the machine.
        files = [path for path in matches if path.is_file() and ".git" not in path.parts]
        if files := [path for path in files if any(map(path.is_relative_to, homes))]:
            return max(files, key=lambda path: (path.stat().st_mtime, path.name))
    return None


def _evidence(
    context: HealingContext, repository: Repository | None, history: History, finding: str
) -> Evidence:
    name, at, every = history.skill, context.at, history.outcomes
    in_a_row = len(list(takewhile(went_wrong, reversed(every))))
    # A weekly skill's failures in a row reach back further than a week.
    recent = every[len(every) - max(sum(run.ts > at - WEEK for run in every), in_a_row) :]
    errors = [run.error for run in recent if went_wrong(run)]
    if in_a_row and history.counters and not history.complete:
        in_a_row = max(in_a_row, history.counters.consecutive_failures or 0)
    last_success = max((run.ts for run in every if run.status == "success"), default=None)
    success = f"Last success: {iso(last_success)}." if last_success else "No success is on record."
    lines = [f"- **Runs:** {_runs(recent, in_a_row)}. {success}"]
    lines += [f"- **Finding:** {sentence(finding)}"] if finding and not in_a_row else []
    signatures = Counter(signature(error).text for error in errors).most_common(_SHOWN)
    lines += [f"- **Error ({count}×):** {quoted(error)}" for error, count in signatures]
    if errors and (advice := signature(errors[-1]).advice):
        lines.append(f"- **What to check:** {sentence(advice)}")
    url = next((run.url for run in reversed(every) if went_wrong(run) or not errors), "")
    if url.startswith("http"):  # a path on this machine is no use in a pull request
        lines.append(f"- **The run:** {quoted(url)}")
    latest = {result.name: result for result in history.evals}
    failed = {result.name: result.detail for result in latest.values() if not result.passed}
    lines += [f"- **Eval {quoted(key)}:** {sentence(detail)}" for key, detail in failed.items()]
    scores = given_scores(history.scores, at)
    good = [score.ts for score in scores if score.value >= GOOD_SCORE]
    if failed:  # then a good score does not show that it did well
        good = [each.ts for each in history.evals if each.passed and each.name in failed]
    last_good = last_success if in_a_row or not (scores or failed) else max(good, default=None)
    since = "its last success" if last_good == last_success else "it last did well"
    title = f"- **Commits since {since}:**" if last_good else "- **Latest commits:**"
    lines += _commits(context, repository, name, last_good, title)
    lines += ["- **Latest scores:**", *map(_score, scores[-_SHOWN:])] if scores else []
    error = errors[-1] if errors and signature(errors[-1]).meaningful else ""
    is_long = "\n" in error.strip() or len(error) > 120
    latest_error = _quotation("The latest error:", error, _ERROR_CHARACTERS) if is_long else []
    return Evidence(name, "\n".join(lines), latest_error, _private(context, name, bool(in_a_row)))


def _runs(recent: Sequence[Run], in_a_row: int) -> str:
    failures = sum(map(went_wrong, recent))
    if not failures and not in_a_row:
        return f"{len(recent)} in the last week, and none failed"
    if in_a_row > failures:  # only the counters saw them
        return f"steady: {counted(in_a_row, 'failure')} in a row"
    pattern = "intermittent" if failures > in_a_row + 1 or not in_a_row else "steady"
    streak = f", the last {in_a_row} in a row" if in_a_row > 1 else ""
    return f"{pattern}: {failures} of the last {counted(len(recent), 'run')} failed{streak}"


def _commits(
    context: HealingContext,
    repository: Repository | None,
    name: str,
    since: float | None,
    title: str,
) -> list[str]:
    folder = context.folder_of(name)
    if not repository or not folder or repository.is_shallow:
        return [f"{title} not known, without the skill's git history."]
    commits = repository.commits([repository.relative(folder)], since, context.at)[:_MOST_COMMITS]
    lines = [f"  - {each.id}, {iso_date(each.ts)}: {quoted(each.subject)}" for each in commits]
    return [title, *lines] if lines else [f"{title} none."]


def _score(score: DatedScore) -> str:
    flags = f" ({quoted(', '.join(score.flags))})" if score.flags else ""
    reason = f" {sentence(score.reason)}" if score.reason else ""
    return f"  - {iso_date(score.ts)}: {number(score.value)}/5{flags}.{reason}"


def _private(context: HealingContext, name: str, is_failing: bool) -> list[str]:
    blocks = []
    if response := saved_response(context, context.skill(name)):
        title = f"The response last received ({quoted(response.name)}):"
        blocks += _quotation(title, read_output(response), _RESPONSE_CHARACTERS)
    if not is_failing and (outputs := recent_outputs(context.target, name, context.at)):
        blocks += _quotation("Its latest output:", outputs[0][1], _RESPONSE_CHARACTERS)
    for title, lines in evidence_for(context.target, context.fleet, name, context.at):
        listed = "\n".join(f"- {quoted(line)}" for line in lines)
        blocks += [f"{title}:", listed] if title != SCORES else []
    return blocks


def _quotation(title: str, text: str, limit: int) -> list[str]:
    return [title, code_block(start_and_end(mask(text), limit))]
