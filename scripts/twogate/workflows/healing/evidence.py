"""Gathering a dossier from the fleet, git and the saved responses."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from twogate.analysis.fleet.history import histories
from twogate.analysis.healing.dossier import Dossier, Evidence, evidence_of
from twogate.analysis.healing.repair import Repair
from twogate.analysis.healing.skill import Skill
from twogate.analysis.issue import Issue
from twogate.analysis.verdict import Finding
from twogate.documents.kept_outputs import kept_outputs
from twogate.workflows.healing.repository import Repository
from twogate.workflows.healing.scoring import read_output
from twogate.workflows.healing.workshop import Workshop

_MOST_SKILLS = 8  # of an outage's dozens, the rest would only repeat these


def gather(
    workshop: Workshop,
    repository: Repository | None,
    issue: Issue,
    category: str,
    findings: Mapping[str, Finding],
    repairs: Sequence[Repair],
) -> Dossier:
    known = histories(workshop.fleet)
    skills = [name for name in issue.affected_skills if name in known][:_MOST_SKILLS]
    evidence = [_evidence(workshop, repository, name, findings.get(name)) for name in skills]
    earlier = [
        repair
        for repair in repairs
        if set(repair.skills).intersection(skills)
        and (repair.was_offered or repair.outcome == "refused")
    ]
    return Dossier(issue, category, tuple(evidence), tuple(earlier[-5:]))


def saved_response(workshop: Workshop, skill: Skill) -> Path | None:
    """Where the skill says, from its folder or the fleet's, or else `memory/responses/SKILL.*`."""
    # A skill saves into its own fleet's memory, even when the books are kept in a home elsewhere.
    usual = f"responses/{glob.escape(skill.name)}.*"
    places = [(workshop.root / "memory", usual), (workshop.memory, usual)]
    if skill.response:
        starts = (workshop.folder_of(skill.name), workshop.root)
        places = [(start, skill.response) for start in starts if start]
    homes = [
        path.resolve() for path in (workshop.root, workshop.memory, workshop.skills_folder) if path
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
    workshop: Workshop, repository: Repository | None, name: str, finding: Finding | None
) -> Evidence:
    history = histories(workshop.fleet)[name]
    evidence = evidence_of(history, finding.evidence if finding else "", workshop.at)
    folder = workshop.folder_of(name)
    if repository and folder and not repository.is_shallow:
        paths = [repository.relative(folder)]
        commits = repository.commits(paths, evidence.last_good, workshop.at)
        evidence = replace(evidence, commits=tuple(commits))
    if response := saved_response(workshop, workshop.skill(name)):
        evidence = replace(evidence, response=read_output(response), response_name=response.name)
    if not evidence.in_a_row and (kept := kept_outputs(workshop.memory, name, workshop.at)):
        evidence = replace(evidence, output=kept[-1].text())
    return evidence
