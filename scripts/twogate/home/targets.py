"""A TARGET is a healthcheck's name, or a path that stands in for one."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from twogate import sources
from twogate.base.errors import InputError, SourceError, did_you_mean
from twogate.base.reading import as_text, read_bytes, shown
from twogate.base.secrets import mask
from twogate.base.settings import Settings
from twogate.home.locate import FLEET_HOME, Home, find_home, fleet_home, is_home
from twogate.home.readable import Readable, its_setting, readable
from twogate.model.runs import Fleet
from twogate.model.series import Healthcheck, Missing, Sensitivity
from twogate.sources.agent_paths import agent_source_type, fleets_in_sight, start_of

_RUN_LOGS = ("runs.jsonl", "runs.jsonl.gz", "memory/runs.jsonl")


@dataclass(frozen=True)
class Target:
    name: str  # in reports and in `baselines.md`; outside prod it ends in `@env`
    healthcheck: Healthcheck
    home: Home | None
    is_path: bool = False
    aliases: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()  # why part of its healthcheck was left out

    @property
    def names(self) -> tuple[str, ...]:
        """What a threshold or chronic entry may call it."""
        name = self.healthcheck.name
        return self.name, name, f"{name}@{self.healthcheck.env}", *self.aliases

    def is_called(self, name: str) -> bool:
        """Whether `name` is one of its names outright, and not a glob that takes it in."""
        return name.lower() in map(str.lower, self.names)

    @property
    def is_fleet(self) -> bool:
        return sources.is_fleet(self.healthcheck)

    def require_fleet(self, problem: str, remedy: str) -> None:
        """Raises InputError for a service. `problem` follows its name."""
        if not self.is_fleet:
            raise InputError(f"{self.name} {problem}", remedy)

    @property
    def fleet_root(self) -> Path | None:
        """The folder of a fleet that lives on disk."""
        if self.healthcheck.source_type not in ("aeon", "runs"):
            return None
        path = self.healthcheck.source.path("path", self.healthcheck.root, ".")
        if path.is_dir():
            return path
        return path.parent.parent if path.parent.name == "memory" else path.parent

    @property
    def memory(self) -> Path:
        """Where its issues, logs and scores are kept."""
        root, home = self.fleet_root, self.home
        if root is None:
            return home.memory if home else self.healthcheck.root / "memory"
        # The records of a fleet with a home inside it stay in the fleet, also when the rules are
        # taken from a bundle beside it. Only --home moves them.
        own = Home(root / FLEET_HOME)
        has_own = self.is_path and is_home(own.root) and home == fleet_home(root, None)
        if home is None or home == own or has_own or self.healthcheck.source_type == "aeon":
            return root / "memory"
        return home.memory


def resolve(argument: str, home_option: Path | None, env: str = "prod") -> Target:
    home = find_home(home_option)
    if home and argument in home.names():
        return named(home, argument, env)
    path = Path(argument).expanduser()
    if not argument or not path.exists():
        known = did_you_mean(argument, home.names()) if home else ""
        problem = f"'{argument}' is neither a healthcheck nor a file"
        raise InputError(
            problem, known or "Give a path, or make one with `twogate add NAME SOURCE`."
        )
    if path.suffix.lower() in (".md", ".markdown") and is_home(
        its_home := path.absolute().parent.parent
    ):
        return named(Home(its_home), path.stem, env)
    return _from_path(path, home, home_option)


def resolve_readable(argument: str, home_option: Path | None, env: str = "prod") -> Target:
    """As `resolve`, but a healthcheck is used without the settings that are at fault."""

    def validated() -> Target:
        target = resolve(argument, home_option, env)
        if not target.is_path and not target.is_fleet:
            with suppress(SourceError):  # the check reports it as unknown
                sources.metric_source(target.healthcheck)
        return target

    target, faults = Readable().run(validated)
    return replace(target, faults=faults)


def stand_in(name: str, home_option: Path | None, env: str) -> Target | None:
    """An empty target for a healthcheck that cannot be read, so that this can be notified."""
    with suppress(InputError):
        if (home := find_home(home_option)) and name in home.names():
            empty = Healthcheck(name, home.root, Settings({"type": "file"}))
            return Target(name if env == "prod" else f"{name}@{env}", empty, home)
    return None


def named(home: Home, name: str, env: str = "prod") -> Target:
    from twogate.home.healthcheck import DEFAULT_ENV, parse_healthcheck

    if name not in home.names():
        known = did_you_mean(name, home.names()) or "Make one with `twogate add NAME SOURCE`."
        raise InputError(f"there is no healthcheck '{name}'", known)
    path = home.healthcheck(name)
    text = readable(shown(path), as_text(read_bytes(path)), its_setting)
    healthcheck = parse_healthcheck(text, name, shown(path), home.root, env)
    return Target(name if env == DEFAULT_ENV else f"{name}@{env}", healthcheck, home)


def with_sensitivity(target: Target, level: Sensitivity | None) -> Target:
    """The target with `level`, if one is given, in place of what its healthcheck says."""
    if level is None:
        return target
    old = target.healthcheck
    metrics = tuple(replace(metric, sensitivity=level) for metric in old.metrics)
    defaults = replace(old.defaults, sensitivity=level)
    return replace(target, healthcheck=replace(old, metrics=metrics, defaults=defaults))


def arguments_or_all(arguments: Sequence[str], home_option: Path | None, env: str) -> list[str]:
    """The arguments or, with none, each of the home's healthchecks that knows the environment."""
    if arguments:
        return list(arguments)
    home = find_home(home_option)
    if not home or not home.names():
        remedy = "Add one with `twogate add NAME SOURCE`, or give the path of a file or fleet."
        in_sight = (
            f"To check {what}, run `twogate check {shlex.quote(shown(path))}`."
            for what, path in fleets_in_sight(Path.cwd())
        )
        remedies = [*in_sight, *([] if home else ["Run `twogate init`."]), remedy]
        raise InputError("there are no healthchecks", " ".join(remedies))
    return [name for name in home.names() if _knows(home, name, env)] or home.names()


def fleets_among(arguments: Sequence[str], home_option: Path | None, env: str) -> list[str]:
    """The arguments that are not services. One that cannot be read stays, to be reported."""
    services = set()
    for argument in arguments:
        with suppress(InputError):
            if not resolve(argument, home_option, env).is_fleet:
                services.add(argument)
    if services.issuperset(arguments):
        raise InputError(
            "--skill is for fleets, and there is none here", "For a metric, see `twogate explain`."
        )
    return [argument for argument in arguments if argument not in services]


def fleet_or_gap(target: Target, at: float) -> Fleet:
    """As `load_fleet`, but a source that cannot be reached gives a fleet that says so."""
    try:
        return load_fleet(target, at)
    except SourceError as error:
        return Fleet(missing=(Missing(target.name, mask(str(error)), unreachable=True),))


def load_fleet(target: Target, at: float) -> Fleet:
    from twogate.home.feedback import with_feedback

    return with_feedback(sources.fleet_source(target.healthcheck).read(at), target.memory, at)


def _source_type(path: Path) -> str:
    if not path.is_dir():
        return agent_source_type(path) or ("runs" if _is_run_log(path) else "file")
    if (path / "aeon.yml").exists():
        return "aeon"
    if any((path / log).is_file() for log in _RUN_LOGS):
        return "runs"
    if kind := agent_source_type(path):
        return kind
    problem = "this folder holds no aeon.yml, runs.jsonl, agent's transcripts or OTLP JSON"
    raise InputError(problem, "Name a fleet's folder, or a metrics file.", shown(path))


def located(path: Path) -> tuple[str, Path]:
    """The type of source at a path, and the path that such a source should be given."""
    if path.name == "aeon.yml":
        path = path.parent
    kind = _source_type(path)
    if kind == "runs" and path.is_dir():
        path = next(path / log for log in _RUN_LOGS if (path / log).is_file())
    return kind, path


def _from_path(given: Path, home: Home | None, home_option: Path | None) -> Target:
    kind, path = located(given.resolve() if given.is_dir() else given.absolute())
    stem = path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
    source = Settings({"type": kind, "path": str(path)}, shown(path))
    target = Target(stem, Healthcheck(stem, Path.cwd(), source), home, True, (stem, path.name))
    root = target.fleet_root
    if root is None:
        return target
    home = fleet_home(root, home_option)
    name = (root.resolve().name or stem) if stem == "runs" else stem  # every log is called that
    return Target(name, Healthcheck(name, Path.cwd(), source), home, True, target.aliases)


def _knows(home: Home, name: str, env: str) -> bool:
    from twogate.home.healthcheck import DEFAULT_ENV, UnknownEnvironmentError

    try:
        return env == DEFAULT_ENV or bool(named(home, name, env))
    except InputError as error:  # any other fault is reported when the healthcheck is used
        return not isinstance(error, UnknownEnvironmentError)


def _is_run_log(path: Path) -> bool:
    first_row = start_of(path).partition("}")[0].lower()
    looks_so = "{" in first_row[:64] and '"skill"' in first_row
    return path.is_file() and (path.name in _RUN_LOGS or looks_so)
