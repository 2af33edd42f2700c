"""`doctor`: validate every file, try every source, and advise. It writes and sends nothing."""

import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from twogate.analysis.advice import cadence_advice, fleet_advice
from twogate.analysis.rules import names_any
from twogate.documents import last_report
from twogate.documents.eval_results import eval_files, skills_with_evals
from twogate.documents.evals import read_eval
from twogate.documents.issues import read_issues, with_rows
from twogate.errors import SourceError, TwogateError, did_you_mean
from twogate.sources.aeon.config import problems
from twogate.system.git import top_level
from twogate.system.reading import read_text, shown
from twogate.system.secrets import mask
from twogate.text import counted
from twogate.workflows import notify
from twogate.workflows.check import Checked, check
from twogate.workflows.explain import explain_settings
from twogate.workflows.healing.settings import verify
from twogate.workflows.home import Home, find_home
from twogate.workflows.ledger import issues_folder
from twogate.workflows.living import idle_entry_notes, read_living
from twogate.workflows.targets import Target, arguments_or_all, resolve

LEVELS = ("error", "unreachable", "advice", "ok")


@dataclass
class Diagnosis:
    """Each message, once, with its level and what it is about."""

    items: dict[str, tuple[str, str]] = field(default_factory=dict)

    def add(self, level: str, about: str, message: str) -> None:
        self.items.setdefault(mask(message), (level, about))

    @contextmanager
    def trying(self, about: str) -> Iterator[None]:
        try:
            yield
        except TwogateError as error:
            self.add(
                "unreachable" if isinstance(error, SourceError) else "error", about, str(error)
            )

    @property
    def exit_code(self) -> int:
        levels = {level for level, _ in self.items.values()}
        return 2 if "error" in levels else 3 if "unreachable" in levels else 0


def diagnose(arguments: Sequence[str], home_option: Path | None, env: str, at: float) -> Diagnosis:
    diagnosis, names = Diagnosis(), list(arguments)
    if home := find_home(home_option):
        _living_files(home, at, diagnosis)
    with diagnosis.trying("home"):
        names = arguments_or_all(arguments, home_option, env)
    for name in names:
        with diagnosis.trying(name):
            _target(resolve(name, home_option, env), at, diagnosis)
    return diagnosis


def _living_files(home: Home, at: float, diagnosis: Diagnosis) -> None:
    with diagnosis.trying("home"):
        living = read_living(home)
        for entry in living.chronic.entries:
            for note in idle_entry_notes([entry], at):
                diagnosis.add("error" if entry.fault else "advice", "home", note)
        living.baselines.validate()
        named = [(t.where, t.healthcheck) for t in living.baselines.thresholds]
        named += [(e.where, e.healthcheck) for e in living.chronic.entries if e.healthcheck]
        known = home.names()
        for where, pattern in named:
            if known and not names_any(pattern.partition("@")[0], known):
                problem = f"no healthcheck matches '{pattern}', so this applies only to a path"
                diagnosis.add(
                    "advice", "home", f"{where}: {problem}. {did_you_mean(pattern, known)}"
                )
        diagnosis.add("ok", "home", f"{shown(home.baselines)} and {home.chronic.name} can be read")


def _target(target: Target, at: float, diagnosis: Diagnosis) -> None:
    name, healthcheck = target.name, target.healthcheck
    for validate in (verify, explain_settings):
        with diagnosis.trying(name):
            validate(healthcheck)
    with diagnosis.trying(name):
        for problem in notify.validate(healthcheck):
            diagnosis.add("advice", name, problem)
    _memory(target, diagnosis)
    if healthcheck.source_type == "aeon" and target.fleet_root:
        for fault in problems(target.fleet_root / "aeon.yml"):
            diagnosis.add("advice", name, str(fault))
    checked = check(target, at)
    _source(checked, diagnosis)
    for advice in _advice(checked, at):
        diagnosis.add("advice", name, f"{name}: {advice}")


def _memory(target: Target, diagnosis: Diagnosis) -> None:
    issues, state = issues_folder(target.memory), last_report.last_report_path(target.memory)
    with diagnosis.trying(target.name):
        read_issues(issues)
        if (index := issues / "INDEX.md").exists():
            with_rows(read_text(index), shown(index), ())
        elif target.healthcheck.source_type == "aeon":
            diagnosis.add(
                "advice",
                target.name,
                f"{shown(index)} is missing, so no issue is filed. Create it.",
            )
    if state.exists():
        with diagnosis.trying(target.name):
            last_report.channel_states(read_text(state), state, target.name)
    skills = skills_with_evals(target.memory)
    for path in (path for skill in skills for path in eval_files(target.memory, skill)):
        with diagnosis.trying(target.name):
            read_eval(path)


def _source(checked: Checked, diagnosis: Diagnosis) -> None:
    name, report = checked.target.name, checked.report
    unreachable = {gap.subject for gap in checked.missing if gap.unreachable}
    for unknown in report.unknown:
        level = "unreachable" if unknown.subject in unreachable else "advice"
        about = name if unknown.subject == name else f"{name} / {unknown.subject}"
        diagnosis.add(level, name, f"{about}: {unknown.why}")
    for note in report.notes:
        if "scorer has stopped" not in note:  # the advice says that, and what to do
            diagnosis.add("advice", name, note)
    if checked.signals or report.skills:
        seen = (
            counted(len(report.skills), "enabled skill")
            if report.skills is not None
            else counted(len(checked.signals), "series", "series")
        )
        diagnosis.add(
            "ok", name, f"{name}: its {checked.target.healthcheck.source_type} source gave {seen}"
        )


def _advice(checked: Checked, at: float) -> Iterator[str]:
    target = checked.target
    if checked.fleet:
        yield from fleet_advice(checked.fleet, checked.rules, at)
    if target.home and not target.is_path:
        refreshed = read_living(target.home).baselines.refreshed_at(target.name)
        yield from cadence_advice(refreshed and max(0, at - refreshed), _is_scheduled(target.home))


def _is_scheduled(home: Home) -> bool:
    """Whether a scheduled workflow of its repository, or the user's crontab, runs twogate."""
    workflows = ((top_level(home.root) or home.root) / ".github" / "workflows").glob("*.y*ml")
    jobs = [text for text in map(read_text, workflows) if "cron" in text]
    if crontab := shutil.which("crontab"):
        with suppress(OSError, subprocess.SubprocessError):
            listed = subprocess.run([crontab, "-l"], capture_output=True, timeout=10).stdout
            jobs += [
                line for line in listed.decode(errors="replace").splitlines() if "refresh" in line
            ]
    return any("twogate" in job or "refresh_baselines" in job for job in jobs)
