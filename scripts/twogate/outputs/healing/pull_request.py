"""The pull request: diagnosis, evidence, what was checked, risk, and how to verify."""

from twogate.analysis.healing.dossier import Dossier, Proposal
from twogate.analysis.healing.repair import Repair
from twogate.outputs.healing.dossier import facts
from twogate.outputs.healing.prose import calm, safe, sentence
from twogate.text import code_block


def pull_request_title(repair: Repair) -> str:
    who = ", ".join(repair.skills) if len(repair.skills) <= 3 else f"{len(repair.skills)} skills"
    return calm(f"{who}: {repair.summary.rstrip('.')} ({repair.issue})")


def pull_request_body(dossier: Dossier, proposal: Proposal) -> str:
    """It quotes no response and no whole error, since more people may read it than the logs."""
    issue = dossier.issue
    blocks = [
        f"Repairs {issue.id} ({safe(dossier.category)}): {sentence(issue.title)}",
        "## Diagnosis",
        f"By {safe(proposal.author)}, which also wrote the patch:",
        f"> {sentence(proposal.diagnosis or proposal.summary)}",
        "## Evidence",
    ]
    for evidence in dossier.skills:
        if len(dossier.skills) > 1:
            blocks.append(f"### {safe(evidence.skill)}")
        blocks.append("\n".join(facts(evidence)))
    checks = [f"- {sentence(line)}" for line in proposal.passed]
    checks += [f"- **Not shown:** {sentence(line)}" for line in proposal.untried]
    blocks += ["## Checks", "\n".join(checks), "## Risk", _risk(proposal)]
    if proposal.risk:
        blocks.append(f"> {sentence(proposal.risk)}")
    blocks.append("## How to verify")
    if proposal.commands:
        blocks += ["On this branch:", code_block("\n".join(proposal.commands), "sh")]
    else:
        blocks.append(
            f"Run {safe(', '.join(proposal.skills))} on this branch, and read the output."
        )
    blocks.append(
        "twogate never merges. After a merge, its next `repair` restarts the failure count and "
        "watches for a relapse. To turn the patch down, close this or delete its branch."
    )
    return "\n\n".join(blocks) + "\n"


def _risk(proposal: Proposal) -> str:
    """From what was checked, whatever the author says."""
    if proposal.shared:
        return "**High:** it changes a file that other skills read too."
    if not proposal.commands:
        return "**High:** none of it was run."
    if proposal.untried:
        return "**Medium:** it was run, but not everything could be shown."
    return "**Low:** it is small, confined and tested."
