"""`repair`: follow up earlier patches, answer each open issue, and patch the worst one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from twogate.base.errors import InputError, SourceError, did_you_mean
from twogate.healing import triage
from twogate.healing.context import HealingContext
from twogate.healing.dossier import Dossier, gather, render_dossier
from twogate.healing.llm import Agent, Model, NoAnswer, Waiting
from twogate.healing.llm.choosing import NO_MODEL
from twogate.healing.llm.prompts import mask_code
from twogate.healing.patch import Refused
from twogate.healing.patching import Declined, Patcher
from twogate.healing.pull_request import GitHost, pull_request_body, pull_request_title
from twogate.healing.repair_log import RepairLog, follow_up, offer, step_of
from twogate.healing.repository import Repository
from twogate.healing.results import Step
from twogate.healing.scratch import write_files
from twogate.healing.triage import Diagnosis
from twogate.home.feedback import skills_of
from twogate.home.feedback.repairs import Repair, repairs_folder, restarts
from twogate.judge.fleet.history import histories
from twogate.judge.fleet.quality import poor_output
from twogate.model.issue import Issue
from twogate.model.report import FAILURE_KINDS, Anomaly
from twogate.monitor.check import check

_PATCHED = ("open", "branch", "proposed", "refused", "asked")


def repair_fleet(context: HealingContext, only: str = "", *, force: bool = False) -> list[Step]:
    """Answer each open issue, or `only` one. `force` lifts the limits on attempts."""
    log, settings = RepairLog(context), context.settings
    if only and not (only in log.issues and log.issues[only].is_open):
        names = [issue.id for issue in log.issues.values() if issue.is_open]
        raise InputError(f"there is no open issue {only}", did_you_mean(only, names))
    if not log.ours and not any(issue.is_open for issue in log.issues.values()):
        return []
    repository = Repository.around(context.skills_folder, settings.remote, settings.base)
    git_host = GitHost.of(repository, settings.repair) if repository else None
    with context.writer.lock(repairs_folder(context.memory)):  # or two runs open two patches
        log.reload()
        steps = follow_up(log, git_host)
        this_run = _RepairRun(context, log, git_host, force)
        for issue in triage.worst_first(log.issues.values()):
            followed = any(step.issue == issue.id for step in steps)
            if issue.is_open and only in ("", issue.id) and not followed:
                steps.append(this_run.answer(issue))
    return steps


@dataclass
class _RepairRun:
    context: HealingContext
    log: RepairLog
    git_host: GitHost | None
    force: bool
    patched: str = ""  # one issue a run gets a patch

    @cached_property
    def findings(self) -> Mapping[str, Anomaly]:
        """Each skill's finding. For a patch, failures come first, then poor output."""
        checked = check(self.context.target, self.context.at)
        poor = poor_output(checked.report)
        found = checked.report.findings
        failing = (finding for finding in found if finding.kind in FAILURE_KINDS)
        return {finding.subject: finding for finding in (*found, *poor, *failing)}

    def answer(self, issue: Issue) -> Step:
        """Deal with one issue. An error becomes its step, so that it stops no other."""
        attempt = Repair(issue.id, issue.affected_skills, issue.category, self.context.at, "")
        try:
            if why := self._not_ours_to_repair(issue):
                return step_of(attempt, why, outcome="waiting")
            diagnosis = self._diagnose(issue)
            attempt = replace(attempt, category=diagnosis.category)
            if diagnosis.response == "wait":
                return step_of(attempt, diagnosis.why, outcome="waiting")
            if diagnosis.response != "patch":
                return self._answer_without_patch(issue, attempt, diagnosis)
            step = self._patch(issue, attempt)
        except InputError as error:
            return step_of(attempt, str(error), outcome="error")
        except SourceError as error:
            return replace(step_of(attempt, str(error), outcome="waiting"), unreachable=True)
        self.patched = self.patched or (issue.id if step.outcome in _PATCHED else "")
        return step

    def _not_ours_to_repair(self, issue: Issue) -> str:
        earlier = [repair for repair in self.log.ours if repair.issue == issue.id]
        if not skills_of(self.context.fleet).intersection(issue.affected_skills):
            return "it names no skill of this fleet"
        if issue.fix_pr and issue.fix_pr not in {repair.place for repair in earlier}:
            return f"someone has a fix in hand: {issue.fix_pr}"
        if not self.log.owns(issue) and any(repair.merged_at for repair in earlier):
            return "its repair was merged; whoever filed it can close it"
        return ""

    def _diagnose(self, issue: Issue) -> Diagnosis:
        context = self.context
        known, merged = histories(context.fleet), restarts(self.log.ours, context.at)
        skills = [name for name in issue.affected_skills if name in known]
        kinds = {self.findings[s].kind for s in skills if s in self.findings}
        is_poor, ours = bool(kinds & {"quality", "broken"}), self.log.owns(issue)
        if not is_poor and all(triage.has_recovered(known[s], issue, context.at) for s in skills):
            return Diagnosis(issue.category, "wait", "it has recovered")
        streaks = [triage.streak_of(known[name], merged.get(name, 0)) for name in skills]
        streak = max(streaks, key=lambda each: each.count)
        # Other detectors file issues about runs that count as successes.
        poor = not streak.count and (is_poor or not ours)
        return triage.diagnose(issue, streak, poor, context.settings.limits)

    def _answer_without_patch(self, issue: Issue, attempt: Repair, diagnosis: Diagnosis) -> Step:
        log, response = self.log, diagnosis.response
        if response == "operator":
            bodies = "\n".join(self.context.skill(name).body for name in issue.affected_skills)
            said = f"No patch can help. {triage.what_to_set(diagnosis, issue.root_cause, bodies)}"
        elif response == "wontfix":
            reason = issue.root_cause or issue.title
            said = f"A permanent limitation, which no patch can lift: {reason}"
        else:
            said = "No patch: the cause is unknown, or of no kind that is patched. See the dossier."
        attempt = replace(attempt, outcome=response, summary=said)
        if not any((old.issue, old.outcome) == (issue.id, response) for old in log.ours):
            dossier = ""
            if response == "dossier":
                dossier = render_dossier(self._dossier(issue, attempt), attempt.at, level=2)
            log.note(issue.id, said, "wontfix" if response == "wontfix" else "", dossier)
            log.save(attempt)
        if response == "wontfix" and log.issues[issue.id].is_open:
            said += " (The issue stays open for whoever filed it.)"
        return step_of(attempt, said)

    def _patch(self, issue: Issue, attempt: Repair) -> Step:
        context, log = self.context, self.log
        if why := self._held_back(issue):
            return step_of(attempt, why, outcome="waiting")
        dossier = self._dossier(issue, attempt)
        dossier_file = log.document(f"{issue.id}-dossier")
        context.writer.write(dossier_file, render_dossier(dossier, context.at) + "\n")
        if not any(map(context.folder_of, issue.affected_skills)):
            why = "its SKILL.md was not found (see --skills, or 'skills' under [repair])"
        elif self.git_host is None:
            why = "the skills are not in a git repository"
        elif context.author is None:
            why = NO_MODEL
        else:
            return self._with_model(self.git_host, context.author, dossier, attempt)
        return step_of(attempt, f"no patch was written: {why}", dossier_file, "waiting")

    def _held_back(self, issue: Issue) -> str:
        log, skills = self.log, set(issue.affected_skills)
        for repair in log.ours:
            if repair.awaits_review and skills.intersection(repair.skills):
                return f"{repair.place} still awaits review"
        if self.patched:
            return f"one patch a run, and {self.patched} came first"
        limits, at = self.context.settings.limits, self.context.at
        return "" if self.force else triage.why_not_now(issue.id, skills, log.repairs, limits, at)

    def _dossier(self, issue: Issue, attempt: Repair) -> Dossier:
        repository = self.git_host.repository if self.git_host else None
        category, repairs = attempt.category, self.log.ours
        said = {skill: finding.evidence for skill, finding in self.findings.items()}
        return gather(self.context, repository, issue, category, said, repairs)

    def _with_model(
        self, git_host: GitHost, model: Model, dossier: Dossier, attempt: Repair
    ) -> Step:
        context, repository = self.context, git_host.repository
        patches = [old for old in self.log.ours if not old.reverts]
        number = sum(old.issue == attempt.issue and old.was_offered for old in patches)
        branch = f"twogate/repair-{attempt.issue}" + (f"-{number + 1}" if number else "")
        offered = replace(attempt, outcome="branch", base=repository.base, branch=branch)
        pushed = repository.fetch(branch)
        if tip := repository.local_tip(branch) or (pushed and repository.remote_tip(branch)):
            # An earlier run made it, and its record was lost.
            return self._offer(git_host, replace(offered, commit=tip, summary="an earlier patch"))
        repository.fetch(repository.base)
        with repository.worktree(repository.start()) as worktree:
            try:
                proposal = Patcher(context, repository, worktree, dossier).propose(model)
            except Waiting:
                return step_of(attempt, "it awaits your answer", outcome="asked")
            except (Refused, Declined, NoAnswer) as failure:
                return self._no_patch(attempt, failure)
            trial, patch = proposal.trial, proposal.trial.patch
            offered = replace(offered, files=tuple(patch.after), digest=patch.digest)
            offered = replace(
                offered, skills=proposal.skills, summary=proposal.summary, proof=trial.proof
            )
            body = pull_request_body(dossier, proposal)
            context.writer.write(self.log.description(offered), body)
            if not context.writer.dry_run:
                write_files(worktree, patch.after)
                title = pull_request_title(offered)
                commit = repository.commit(worktree, offered.files, title, branch, context.at)
                offered = replace(offered, commit=commit)
                # A shallow checkout will not have the commit when it comes to a revert.
                diff = mask_code(repository.diff(commit, offered.files))
                context.writer.write(self.log.diff_file(offered), diff)
        step = self._offer(git_host, offered)
        detail = f"{step.detail.rstrip('.')}. {trial.verdict}"
        return replace(step, detail=detail, diff=patch.diff, comparisons=tuple(trial.comparisons))

    def _offer(self, git_host: GitHost, repair: Repair) -> Step:
        log = self.log
        log.save(repair)
        note = f"A patch is on the branch {repair.branch}: {repair.summary}"
        note += " (untested)" * (repair.proof == "untested")
        log.note(repair.issue, note, "fixing")
        if self.context.writer.dry_run:
            detail = f"this patch would be offered: {repair.summary}"
            return step_of(repair, detail, outcome="proposed")
        return offer(log, git_host, repair)

    def _no_patch(self, attempt: Repair, failure: Refused | Declined | NoAnswer) -> Step:
        if isinstance(failure, NoAnswer) and failure.unreachable:
            raise SourceError(f"no patch was offered: {failure.reason}")
        lead = (
            "the patch was refused" if isinstance(failure, Refused) else "the model gave no patch"
        )
        attempt = replace(attempt, outcome="refused", summary=f"{lead}: {failure}")
        # An agent fixes its answer and runs again, so only its giving up counts as an attempt.
        if isinstance(failure, Declined) or not isinstance(self.context.model, Agent):
            self.log.note(attempt.issue, attempt.summary[0].upper() + attempt.summary[1:])
            self.log.save(attempt)
        return step_of(attempt, attempt.summary, self.log.document(f"{attempt.issue}-dossier"))
