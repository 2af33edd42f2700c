"""Offering a branch for review, and finding out what became of it. Nothing here merges."""

import os
from dataclasses import dataclass, replace
from typing import Any

from twogate.base.errors import SourceError
from twogate.base.github import GitHub
from twogate.base.http import HttpError
from twogate.base.settings import Settings
from twogate.base.text import code_block
from twogate.base.times import iso, parse_time
from twogate.healing.dossier import Dossier
from twogate.healing.quoting import inert, quoted, sentence
from twogate.healing.repository import Repository
from twogate.healing.results import comparison_table
from twogate.healing.trial import Trial
from twogate.home.feedback.repairs import Repair
from twogate.model.issue import Issue


@dataclass(frozen=True)
class Proposal:
    """A patch that passed its trial, and what its author says of it."""

    trial: Trial
    skills: tuple[str, ...]  # those that it repairs
    summary: str
    diagnosis: str
    risk: str  # in the author's words
    author: str
    shared: bool  # it changes a file that other skills read


def pull_request_title(repair: Repair) -> str:
    who = ", ".join(repair.skills) if len(repair.skills) <= 3 else f"{len(repair.skills)} skills"
    return inert(f"{who}: {repair.summary.rstrip('.')} ({repair.issue})")


def pull_request_body(dossier: Dossier, proposal: Proposal) -> str:
    """The pull request's description. Many may read it, so it quotes no response."""
    issue, trial = dossier.issue, proposal.trial
    blocks = [
        f"Repairs {issue.id} ({quoted(dossier.category)}): {sentence(issue.title)}",
        trial.verdict,
        "## Diagnosis",
        f"By {quoted(proposal.author)}, which also wrote the patch:",
        f"> {sentence(proposal.diagnosis or proposal.summary)}",
        "## Evidence",
    ]
    for evidence in dossier.skills:
        if len(dossier.skills) > 1:
            blocks.append(f"### {quoted(evidence.skill)}")
        blocks.append(evidence.facts)
    if trial.comparisons:
        blocks += ["## Before and after", comparison_table(trial.comparisons)]
    checks = [f"- {sentence(line)}" for line in trial.passed]
    checks += [f"- **Not shown:** {sentence(line)}" for line in trial.untried]
    blocks += ["## Checks", "\n".join(checks), "## Risk", _risk(proposal)]
    if proposal.risk:
        blocks.append(f"> {sentence(proposal.risk)}")
    blocks.append("## How to verify")
    if trial.proof != "untested":
        blocks += ["On this branch:", code_block("\n".join(trial.commands), "sh")]
    else:
        blocks.append(
            f"Run {quoted(', '.join(proposal.skills))} on this branch, and read the output."
        )
    blocks.append(
        "twogate never merges. After a merge, its next `repair` restarts the failure count and "
        "watches for a relapse. To turn the patch down, close this or delete its branch."
    )
    return "\n\n".join(blocks) + "\n"


def revert_body(repair: Repair, relapse: Issue) -> str:
    merged = f"merged at {iso(repair.merged_at or repair.at)}"
    blocks = [
        f"Reverts {quoted(repair.place)}, the repair of {repair.issue}: {sentence(repair.summary)}",
        f"It was {merged}, and did not hold. {relapse.id} has been filed since: "
        + sentence(relapse.title),
        "Merging this restores the files as they were, and leaves the issue open for a new patch. "
        "If the repair did some good, close this or delete its branch, and the next patch will "
        "build on it. Until then no other patch is written for the skill.",
    ]
    return "\n\n".join(blocks) + "\n"


def _risk(proposal: Proposal) -> str:
    """Rate the risk by what was checked, whatever the author says."""
    trial = proposal.trial
    if proposal.shared:
        return "**High:** it changes a file that other skills read too."
    if not trial.ran:
        return "**High:** none of it was run."
    if trial.unguarded:
        return "**High:** its new instructions were not seen to report a failed source."
    if trial.untried:
        return "**Medium:** it was run, but not everything could be shown."
    return "**Low:** it is small, confined and tested."


@dataclass(frozen=True)
class GitHost:
    """The repository with its remote and, if it is on GitHub, the API."""

    repository: Repository
    github: GitHub | None

    @classmethod
    def of(cls, repository: Repository, settings: Settings) -> "GitHost":
        name = repository.github_name
        known = repository.remote and (name or "repo" in settings or os.getenv("GITHUB_REPOSITORY"))
        return cls(repository, GitHub.from_settings(settings, name) if known else None)

    @property
    def why_no_pull_request(self) -> str:
        if not self.repository.remote:
            return "the repository has no remote"
        if self.github is None:
            return "the remote is not known to be on GitHub (see 'repo' under [repair])"
        if not self.github.token_variable:
            return "there is no token for GitHub (see GITHUB_TOKEN, or 'token_env' under [repair])"
        return ""

    def offer(self, repair: Repair, title: str, body: str) -> Repair:
        """Push the branch and open its pull request, as far as possible. Safe to repeat."""
        repository = self.repository
        if repository.remote and not repository.fetch(repair.branch):
            repository.push(repair.branch, repair.commit)
        repair = replace(repair, remote=repository.remote)
        if self.github is None or self.why_no_pull_request:
            return repair
        wanted = {"title": title, "body": body, "head": repair.branch, "base": repair.base}
        try:
            pull = self.github.post("pulls", wanted)
        except HttpError as error:
            if error.status == 403 and not error.may_pass:
                remedy = (
                    "The token needs `pull-requests: write`, and in Actions the repository must "
                    "allow Actions to create pull requests."
                )
                raise SourceError(error.problem, remedy) from None
            if error.status != 422 or (pull := self._find(repair)) is None:  # 422: one is open
                raise
        return _as_on_github(repair, pull, repair.at)

    def follow(self, repair: Repair, at: float) -> Repair:
        """The attempt as it stands now. Raises SourceError when that cannot be known."""
        try:
            pull = self._find(repair)
        except SourceError:
            if (by_git := self._by_git(repair, at)).outcome == "merged":
                return by_git
            raise
        if pull is None:
            return self._by_git(repair, at)
        followed = _as_on_github(replace(repair, remote=self.repository.remote), pull, at)
        # A maintainer may take the commit by hand, and then close the pull request.
        by_git = self._by_git(followed, at) if followed.outcome == "closed" else followed
        return by_git if by_git.outcome == "merged" else followed

    def _find(self, repair: Repair) -> Any:
        if self.github is None or self.why_no_pull_request:
            return None
        if repair.number:
            return self.github.get(f"pulls/{repair.number}")
        head = f"{self.github.repo.partition('/')[0]}:{repair.branch}"
        pulls = self.github.get("pulls", {"head": head, "state": "all"})
        try:
            return next((pull for pull in pulls if pull["head"]["ref"] == repair.branch), None)
        except (KeyError, TypeError):
            raise SourceError("GitHub's answer is not a list of pull requests") from None

    def _by_git(self, repair: Repair, at: float) -> Repair:
        repository = self.repository
        repository.fetch(repair.base)
        on_remote = repository.fetch(repair.branch)
        merged_at = repository.merge_time(repair.base, repair.branch, repair.commit, at)
        if merged_at is not None:
            return _ended(repair, "merged", merged_at, at)
        if on_remote or (not repair.remote and repository.local_tip(repair.branch)):
            return repair
        if repository.remote and not repair.remote:  # lost with its checkout; nobody turned it down
            return _ended(replace(repair, digest=""), "closed", at, at)
        # A shallow checkout cannot tell a merged and deleted branch from a rejected one.
        return (
            repair if repair.remote and repository.is_shallow else _ended(repair, "closed", at, at)
        )


def _as_on_github(repair: Repair, pull: Any, at: float) -> Repair:
    try:
        repair = replace(repair, outcome="open", url=pull["html_url"], number=int(pull["number"]))
        if pull.get("merged_at"):
            return _ended(repair, "merged", parse_time(pull["merged_at"]), at)
        if pull.get("state") == "closed":
            closed_at = parse_time(pull["closed_at"]) if pull.get("closed_at") else at
            return _ended(repair, "closed", closed_at, at)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise SourceError("GitHub's answer is not a pull request", "Check 'api_url'.") from None
    return repair


def _ended(repair: Repair, outcome: str, when: float, at: float) -> Repair:
    """The repair with its end, kept between its start and now in case a clock is wrong."""
    return replace(repair, outcome=outcome, ended_at=min(max(when, repair.at), at))
