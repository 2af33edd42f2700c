"""Adding, accepting and auditing chronic entries."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from twogate.base.errors import InputError, TwogateError, did_you_mean
from twogate.base.reading import shown
from twogate.base.secrets import mask
from twogate.base.text import counted, number
from twogate.base.times import DAY, WEEK, age, iso_date, parse_duration
from twogate.base.writing import Writer
from twogate.home import chronic
from twogate.home.baselines.reading import BaselinesFile
from twogate.home.chronic_fields import CAUSE, CEILING, EXPIRES, PATTERN, STATUS, VERIFIED
from twogate.home.files import HomeFiles, edit_chronic, read_home_files
from twogate.home.healthcheck import DEFAULT_ENV
from twogate.home.locate import Home
from twogate.home.targets import Target, named
from twogate.investigate.backtest import backtest
from twogate.investigate.episodes import Muted
from twogate.model.conditions import Condition
from twogate.model.rules import ChronicEntry, metric_of, names_any, names_subject

_NEAR = 0.9  # of the way from the usual value to the ceiling

_DEFAULT_LIFE_S = 90 * DAY  # a mute that nobody looks at again ends by itself


@dataclass(frozen=True)
class Audit:
    entry: ChronicEntry
    state: str  # the entry's own, or for an active one: unchecked, unused, near-ceiling, expiring
    detail: str


def audit_entry(
    entry: ChronicEntry, uses: Sequence[Muted], unseen: str, at: float, period_s: float
) -> Audit:
    """An entry's state, given what it muted. `unseen` says why it was not replayed, if so."""
    state = entry.state(at)
    if state != "active" or entry.ceiling is None:
        detail = {
            "faulty": entry.fault,
            "expired": f"since {iso_date(entry.expires or 0)}; accept it again, or delete it",
            "retired": "delete it once nobody needs to read it",
            "proposed": "find its cause, then accept or reject it",
        }
        return Audit(entry, state, detail.get(state, "kept so that it is not proposed again"))
    if why := unseen or entry.why_idle(at):
        return Audit(entry, "unchecked", why)
    if not uses:
        return Audit(entry, "unused", f"it muted nothing in {age(period_s)}")
    used = f"it muted {counted(len(uses), 'episode')} in {age(period_s)}"
    reached = [_reach(entry.ceiling, numbers) for use in uses for numbers in use.seen]
    share, furthest = max(filter(None, reached), default=(0, None))
    if furthest is not None:
        used += f", reaching {number(furthest)} against the ceiling {entry.ceiling}"
    if share >= _NEAR:
        return Audit(entry, "near-ceiling", used)
    if entry.expires is not None and entry.expires - at < WEEK:
        return Audit(entry, "expiring", f"on {iso_date(entry.expires)}; {used}")
    return Audit(entry, "active", used)


def _reach(ceiling: Condition, numbers: Mapping[str, float]) -> tuple[float, float] | None:
    """How far toward the ceiling a value went, as a share, and that value."""
    value = numbers.get(ceiling.measure, numbers.get("value"))
    if value is None:
        return None
    # With no band to say what is usual, measure from zero, or from twice a lower limit.
    usual = numbers.get("median", 0 if ceiling.side == "high" else 2 * ceiling.limit)
    return (value - usual) / ((ceiling.limit - usual) or 1), value


def add_entry(
    home: Home, title: str, values: Mapping[str, str], at: float, writer: Writer
) -> tuple[chronic.Written, list[str]]:
    """Adds an entry. Returns it as written, with any warnings."""
    for label, flag in ((CAUSE, "--cause"), (CEILING, "--ceiling")):
        if not values.get(label, "").strip():
            why = "Without a cause it is only ignored; without a ceiling it could never come back."
            raise InputError(f"an entry needs {flag}", why)
    filled = {label: mask(text) for label, text in values.items() if text}
    filled.setdefault(PATTERN, title)
    filled |= _verified(values.get(EXPIRES, ""), at)
    return _change(home, title, lambda file: file.with_entry(title, filled), at, writer)


def accept_entry(
    home: Home, title: str, values: Mapping[str, str], at: float, writer: Writer
) -> tuple[chronic.Written, list[str]]:
    """Put a proposed entry in force, or renew an old one."""
    changes = {label: mask(text) for label, text in values.items() if text}
    changes |= {STATUS: "", **_verified(values.get(EXPIRES, ""), at)}

    def change(file: chronic.ChronicFile) -> str:
        written = file.find(title)
        if not values.get(EXPIRES) and _keeps_its_expiry(written, at):
            changes.pop(EXPIRES, None)
        cause = {**written.values, **changes}.get(CAUSE, "")
        if cause.strip() in ("", chronic.UNEXPLAINED):
            raise InputError("this entry has no cause yet", 'Give it with --cause "...".')
        return file.with_fields(title, changes)

    return _change(home, title, change, at, writer)


def reject_entry(home: Home, title: str, writer: Writer) -> None:
    """Marks an entry rejected. It stays, muting nothing, so that it is not proposed again."""
    edit_chronic(home, writer, lambda file: file.with_fields(title, {STATUS: "rejected"}))


def audit(home: Home, at: float, period_s: float) -> list[Audit]:
    """Replay the period with the entries in force, to see which were used and how fully."""
    home_files = read_home_files(home)
    active = [entry for entry in home_files.chronic.entries if not entry.why_idle(at)]
    uses: list[Muted] = []
    unseen: dict[ChronicEntry, str] = {}
    for (name, env), entries in _by_healthcheck(home, active).items():
        try:
            target = named(home, name, env)
            uses += backtest(target, at - period_s, at, home_files=home_files).timeline.muted
        except TwogateError as error:
            unseen |= dict.fromkeys(entries, mask(str(error)))
    return [
        audit_entry(
            entry,
            [use for use in uses if use.entry == entry.title],
            unseen.get(entry) or _no_healthcheck(entry, home),
            at,
            period_s,
        )
        for entry in home_files.chronic.entries
    ]


def _by_healthcheck(
    home: Home, entries: Sequence[ChronicEntry]
) -> dict[tuple[str, str], list[ChronicEntry]]:
    """Each entry under the healthchecks that it names, with the environment that it names."""
    found = defaultdict(list)
    for entry in entries:
        pattern, _, env = entry.healthcheck.partition("@")
        for name in home.names():
            if names_any(pattern, [name]):
                found[name, env or DEFAULT_ENV].append(entry)
    return found


def _no_healthcheck(entry: ChronicEntry, home: Home) -> str:
    """A warning if the entry names none of the home's healthchecks; else empty."""
    if names_any(entry.healthcheck.partition("@")[0], home.names()):
        return ""
    return f"no healthcheck here matches '{entry.healthcheck}', so it applies only to paths"


def _verified(expires: str, at: float) -> dict[str, str]:
    """An entry's two dates. `expires` is a date, a duration, "never", or empty for 90 days."""
    try:
        expires = iso_date(at + max(DAY, parse_duration(expires) if expires else _DEFAULT_LIFE_S))
    except ValueError:
        expires = "" if expires.lower() == "never" else expires
    return {VERIFIED: iso_date(at), EXPIRES: expires}


def _keeps_its_expiry(written: chronic.Written, at: float) -> bool:
    """Whether a written expiry stands: it is not past, and a renewal would not extend it."""
    entry = written.entry
    if EXPIRES not in written.values or entry.fault:
        return False
    life_s = 0 if entry.status == "proposed" else _DEFAULT_LIFE_S
    return entry.expires is None or entry.expires > at + life_s


def _change(
    home: Home, title: str, change: Callable[[chronic.ChronicFile], str], at: float, writer: Writer
) -> tuple[chronic.Written, list[str]]:
    baselines, targets = read_home_files(home).baselines, _targets(home)
    outcome = []

    def checked(file: chronic.ChronicFile) -> str:
        text = change(file)
        after = HomeFiles(baselines, chronic.ChronicFile(text, shown(home.chronic)))
        written = after.chronic.find(title)
        for entry in (e for t in targets for e in after.rules(t).chronic):
            if entry.title == written.entry.title and entry.fault:
                raise InputError(f"the entry would mute nothing: {entry.fault}")
        outcome.append(written)
        return text

    edit_chronic(home, writer, checked)
    entry = outcome[-1].entry
    warnings = [unmatched] if (unmatched := _no_healthcheck(entry, home)) else []
    warnings += [] if unmatched else _doubts(entry, baselines, targets)
    warnings += ["it has expired already"] if entry.state(at) == "expired" else []
    return outcome[-1], warnings


def _doubts(entry: ChronicEntry, file: BaselinesFile, targets: Sequence[Target]) -> list[str]:
    """Warnings of a subject that matches no baseline, or of a ceiling in the wrong unit."""
    services = [t for t in targets if names_any(entry.healthcheck, t.names) and not t.is_fleet]
    learned = [(t, s, b) for t in services for s, b in file.baselines(t.name).items()]
    matched = [each for each in learned if names_subject(entry.subject, each[1])]
    if learned and not matched:
        hint = did_you_mean(entry.subject, {metric_of(subject) for _, subject, _ in learned})
        return [f"no metric with a baseline matches '{entry.subject}'. {hint}"]
    usual = ((t.healthcheck.metric_for(s).unit, b.pooled.median) for t, s, b in matched)
    warnings = (entry.ceiling.misread(*each) for each in usual if entry.ceiling)
    return [*filter(None, warnings)][:1]


def _targets(home: Home) -> list[Target]:
    targets = []
    for name in home.names():
        with suppress(InputError):  # `check` and `doctor` report a broken healthcheck
            targets.append(named(home, name))
    return targets
