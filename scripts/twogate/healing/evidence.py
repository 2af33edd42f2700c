"""Gathering a dossier from the fleet, git and the saved responses."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from twogate.healing.context import HealingContext
from twogate.healing.dossier import Dossier, Evidence, evidence_of
from twogate.healing.repository import Repository
from twogate.healing.skill_file import Skill
from twogate.home.feedback.kept_outputs import read_output
from twogate.home.feedback.repairs import Repair
from twogate.investigate.skill_evidence import SCORES, evidence_for, recent_outputs
from twogate.judge.fleet.history import histories
from twogate.model.issue import Issue
from twogate.model.report import Finding

_MOST_SKILLS = 8  # of an outage's dozens, the rest would only repeat these


def gather(
    context: HealingContext,
    repository: Repository | None,
    issue: Issue,
    category: str,
    findings: Mapping[str, Finding],
    repairs: Sequence[Repair],
) -> Dossier:
    known = histories(context.fleet)
    skills = [name for name in issue.affected_skills if name in known][:_MOST_SKILLS]
    evidence = [_evidence(context, repository, name, findings.get(name)) for name in skills]
    earlier = [
        repair
        for repair in repairs
        if set(repair.skills).intersection(skills) and repair.is_attempt
    ]
    return Dossier(issue, category, tuple(evidence), tuple(earlier[-5:]))


def saved_response(context: HealingContext, skill: Skill) -> Path | None:
    """Where the skill says, from its folder or the fleet's, or else `memory/responses/SKILL.*`."""
    # A skill saves into its own fleet's memory, even when twogate's home is elsewhere.
    usual = f"responses/{glob.escape(skill.name)}.*"
    places = [(context.root / "memory", usual), (context.memory, usual)]
    if skill.response:
        starts = (context.folder_of(skill.name), context.root)
        places = [(start, skill.response) for start in starts if start]
    homes = [
        path.resolve() for path in (context.root, context.memory, context.skills_folder) if path
    ]
    for start, pattern in places:
        matches = (start / match for match in glob.glob(pattern, root_dir=start))  # noqa: PTH207
        # It is shown to a model, so a skill cannot name just any file on the machine.
        files = [
            path.resolve()
            for path in matches
            if path.is_file()
            and any(path.resolve().is_relative_to(home) for home in homes)
            and ".git" not in path.resolve().parts
        ]
        if files:
            return max(files, key=lambda path: (path.stat().st_mtime, path.name))
    return None


def _evidence(
    context: HealingContext, repository: Repository | None, name: str, finding: Finding | None
) -> Evidence:
    history = histories(context.fleet)[name]
    evidence = evidence_of(history, finding.evidence if finding else "", context.at)
    folder = context.folder_of(name)
    if repository and folder and not repository.is_shallow:
        paths = [repository.relative(folder)]
        commits = repository.commits(paths, evidence.last_good, context.at)
        evidence = replace(evidence, commits=tuple(commits))
    if response := saved_response(context, context.skill(name)):
        evidence = replace(evidence, response=read_output(response), response_name=response.name)
    if not evidence.in_a_row and (outputs := recent_outputs(context.target, name, context.at)):
        evidence = replace(evidence, output=outputs[0][1])
    found = evidence_for(context.target, context.fleet, name, context.at)
    return replace(evidence, excerpts=tuple(part for part in found if part[0] != SCORES))
