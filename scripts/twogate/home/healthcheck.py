"""`healthchecks/NAME.md`: prose for whoever investigates, and `toml` blocks of configuration."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast, get_args

from twogate.base import limits
from twogate.base.errors import InputError, did_you_mean
from twogate.base.markdown import Document
from twogate.base.secrets import hide_named_in
from twogate.base.settings import Settings
from twogate.base.text import one_line
from twogate.base.toml_blocks import read_toml, refuse_stray_toml, toml_fences
from twogate.model.kinds import KINDS, WHOLES, Role, Worse, guess
from twogate.model.series import METRIC_KEYS, SENSITIVITIES, Calendar, Healthcheck, Metric

if TYPE_CHECKING:
    from twogate.model.hours import Hours

_Choice = TypeVar("_Choice", bound=str)

FORMAT = 1
DEFAULT_ENV = "prod"
_KEYS = {"format", "source", "metric", "env", "notify", "deadman"}
_KEYS |= {"model", "repair", "score", "explain", "calls", "changes", "runbook", "retired"}
_KEYS |= {"logs", "spans"}
_EITHER = {"timezone", "holidays", "sensitivity"}  # of [source], which may also stand above it
_EVERY_KEY = _KEYS | _EITHER | METRIC_KEYS - {"name"}  # by which a block with no language is known
_TUNING = {"worse", "persistence", "margin", "expect", "objective"}  # of no other program
_LONGEST_BREAK_DAYS = 366
_METRIC_HEADER = re.compile(r"\[\[ *metric *\]\]")
_PERCENTILES = re.compile(r"p(\d\d?(?:\.\d+)?) ?- ?p(\d\d?(?:\.\d+)?|100)")


class UnknownEnvironmentError(InputError):
    """The healthcheck says nothing of the environment that was asked for."""


def parse_healthcheck(
    text: str, name: str, where: str, root: Path, env: str = DEFAULT_ENV
) -> Healthcheck:
    """The healthcheck that `text` describes. `where` names the file in errors."""
    hide_named_in(text)
    document = Document(text, where)
    if len(_METRIC_HEADER.findall(text)) > limits.SERIES:  # counted first: parsing them is slow
        problem = f"has more metrics than the limit of {limits.SERIES:,}"
        raise InputError(problem, "Split the healthcheck.", where)
    fences = toml_fences(document, _EVERY_KEY)
    refuse_stray_toml(document, fences, _KEYS | _EITHER | _TUNING)
    settings = read_toml(document, fences)
    settings.refuse_newer_than(FORMAT)
    settings.allow(_KEYS | _EITHER)
    if "source" not in settings:
        remedy = "Add one in a ```toml block, as healthchecks/_template.md shows."
        raise settings.error("source", "there is no [source] table", remedy)
    override = _override(settings, env)
    source = settings.table("source").overlaid(override.table("source"))
    source = source.overlaid(
        settings.only(*_EITHER & settings.values.keys() - source.values.keys())
    )
    whole = settings.overlaid(override.only(*set(override.values) - {"source", "metric"}))
    defaults = Metric("", runbook=whole.text("runbook", ""), calendar=_calendar(source))
    defaults = _shared(source, defaults, source)
    metrics = _metrics(settings.tables("metric"), override.table("metric"), source, defaults)
    return Healthcheck(name, root, source, metrics, env, whole, defaults, whole.texts("retired"))


def _override(settings: Settings, env: str) -> Settings:
    environments = settings.table("env")
    if env != DEFAULT_ENV and env not in environments:
        known = did_you_mean(env, {DEFAULT_ENV, *environments.values})
        remedy = f"{known} Or add a table [env.{env}.source]."
        raise UnknownEnvironmentError(f"there is no environment '{env}'", remedy, settings.where)
    override = environments.table(env)
    override.allow(_KEYS - {"env", "format"})
    return override


def _metrics(
    tables: Sequence[Settings], overrides: Settings, source: Settings, defaults: Metric
) -> tuple[Metric, ...]:
    metrics: dict[str, Metric] = {}
    for table in tables:
        name = table.text("name")
        is_column = source.text("type", "").lower() == "file"  # which may be called anything
        if not name or name != one_line(name) or ("{" in name and not is_column):
            remedy = "Use a short name; a selector such as {job=...} goes in `query`."
            raise table.error("name", f"{name!r} cannot be a metric's name", remedy)
        if name in metrics:
            raise table.error("name", f"two metrics are named '{name}'", "Rename one.")
        metrics[name] = _metric(table.overlaid(overrides.table(name)), source, defaults)
    overrides.allow(metrics)
    for metric in list(metrics.values()):
        named = [("volume", metric.volume), ("limit", metric.limit_metric)]
        for key, name in named + [("depends_on", name) for name in metric.depends_on]:
            if name and (name not in metrics or name == metric.name):
                others = metrics.keys() - {metric.name}
                problem = f"{key} names '{name}', which is not another metric here"
                raise metric.settings.error(key, problem, did_you_mean(name, others) or "Add it.")
        limit = metrics.get(metric.limit_metric)
        if limit and "role" not in limit.settings:  # a disk that is enlarged hurts nobody
            metrics[limit.name] = replace(limit, role="context")
        volume = metrics.get(metric.volume)
        if volume and volume.role == "context" and "kind" not in volume.settings:
            # Before there were kinds, this was how to say: traffic, of which only a stop matters.
            metrics[volume.name] = replace(
                volume, kind="traffic", role="impact", worse="low", sensitivity="low", margin=0.9
            )
    return tuple(metrics.values())


def _metric(table: Settings, source: Settings, defaults: Metric) -> Metric:
    if "min_volume" in table and "volume" not in table:
        remedy = 'Name the metric that counts its events, as in volume = "requests".'
        raise table.error("min_volume", "min_volume needs a volume", remedy)
    metric = replace(
        _shared(table, defaults, source),
        name=table.text("name"),
        query=table.text("query", ""),
        unit=one_line(table.text("unit", "")),
        step_s=table.duration("step", source.duration("step", 0)),
        counter=table.flag("counter"),
        sparse=table.flag("sparse"),
        volume=table.text("volume", ""),
        min_volume=table.number("min_volume", 0),
        persistence=int(table.number("persistence", 1, minimum=1)) if "persistence" in table else 0,
        percentiles=_percentiles(table),
        margin=table.number("margin", 0) if "margin" in table else None,
        depends_on=table.texts("depends_on"),
        parts=table.texts("parts"),
        runbook=table.text("runbook", defaults.runbook),
        alert=_choice(table, "alert", ("low", "medium", "high", "critical"), "high")
        * ("alert" in table),
        settings=table,
    )
    return _with_objective(_with_limit(_with_kind(metric, table), table), table)


def _shared(table: Settings, defaults: Metric, source: Settings) -> Metric:
    """The defaults with the keys that either `[source]` or one metric may set, from `table`."""
    zone = source.zone()
    return replace(
        defaults,
        component=one_line(table.text("component", defaults.component)),
        sensitivity=_choice(table, "sensitivity", SENSITIVITIES, defaults.sensitivity),
        expect=_expected_hours(table, zone) if "expect" in table else defaults.expect,
    )


def _with_kind(metric: Metric, table: Settings) -> Metric:
    if "kind" in table or "limit" in table:
        kind = _choice(table, "kind", tuple(KINDS), "capacity")
        role, worse = KINDS[kind]
        metric = replace(metric, kind=kind, role=role, worse=worse)
    else:
        metric = metric.guessed(metric.name, metric.unit)
    role = _choice(table, "role", get_args(Role), metric.role)
    stated = _choice(table, "worse", get_args(Worse), metric.worse)
    # A limit that was guessed for one direction means nothing in the other.
    limit = metric.limit if stated in (metric.worse, "both") else None
    return replace(metric, role=role, worse=stated, limit=limit)


def _with_limit(metric: Metric, table: Settings) -> Metric:
    if "limit" not in table:
        if metric.kind == "capacity" and "kind" in table and metric.unit in WHOLES:
            return replace(metric, limit=0.0 if metric.worse == "low" else WHOLES[metric.unit])
        return metric
    if metric.kind != "capacity":
        remedy = 'Write kind = "capacity", or give it a hard threshold in references/baselines.md.'
        raise table.error("limit", f"a metric of kind {metric.kind} has no limit", remedy)
    if isinstance(table.values["limit"], str):
        return replace(metric, limit_metric=table.text("limit"))
    limit = table.number("limit", 0)
    return replace(metric, limit=limit, worse="low" if limit == 0 else metric.worse)


def _with_objective(metric: Metric, table: Settings) -> Metric:
    if "objective" not in table:
        return metric
    if metric.kind not in ("errors", "availability"):
        remedy = 'Write kind = "errors" for a share that fails, or "availability" for the rest.'
        raise table.error("objective", f"a metric of kind {metric.kind} has no objective", remedy)
    percent = table.number("objective", 0)
    if not 1 < percent < 100:
        remedy = "Give the percentage of good events, under 100, as in objective = 99.9."
        raise table.error("objective", f"objective cannot be {percent:g}", remedy)
    if metric.kind == "errors" and guess(metric.name, metric.unit).unit not in WHOLES:
        remedy = 'Write unit = "ratio" if it runs from 0 to 1, or unit = "%".'
        raise table.error("objective", "an objective needs a share of events", remedy)
    return replace(metric, objective=percent / 100)


def _calendar(source: Settings) -> Calendar:
    stated = source.values.get("holidays", [])
    calendars, dates = [], set[date]()
    for entry in map(str, stated if isinstance(stated, list) else [stated]):
        try:
            if entry[:1].isdigit():
                dates.update(_days(entry))
            else:
                calendars.append(_public_calendar(entry))
        except (ValueError, NotImplementedError):
            remedy = (
                'Give a country such as "US", a region such as "DE-BY", a date, '
                'or dates such as "2026-12-24 to 2026-12-31".'
            )
            problem = f"'{one_line(entry, 60)}' is neither a known calendar nor a date"
            raise source.error("holidays", problem, remedy) from None
    return Calendar(str(source.zone()), tuple(calendars), frozenset(dates))


def _days(entry: str) -> list[date]:
    first, _, last = entry.partition(" to ")
    start, end = date.fromisoformat(first.strip()), date.fromisoformat((last or first).strip())
    if not 0 <= (end - start).days <= _LONGEST_BREAK_DAYS:
        raise ValueError(entry)
    return [start + timedelta(days) for days in range((end - start).days + 1)]


def _public_calendar(entry: str) -> str:
    import holidays

    code = entry.strip().upper()
    country, _, region = code.partition("-")
    if not re.fullmatch(r"[A-Z]{2,3}", country):
        raise ValueError(entry)
    holidays.country_holidays(country, region or None)
    return code


def _expected_hours(table: Settings, zone: tzinfo) -> "Hours":
    from twogate.model.hours import parse_hours

    text = table.text("expect")
    try:
        hours = parse_hours(text)
    except ValueError as error:
        remedy = 'Write, for example, expect = "Mon-Fri 09:00-17:00".'
        raise table.error("expect", f"cannot read expect: {error}", remedy) from None
    with suppress(ValueError):  # it names a zone of its own
        return parse_hours(f"{text} {zone}")
    return hours


def _choice(table: Settings, key: str, choices: Sequence[_Choice], default: _Choice) -> _Choice:
    return cast(_Choice, table.choice(key, choices, default))


def _percentiles(table: Settings) -> tuple[float, float] | None:
    band = table.text("band", "learned").lower()
    if band == "learned":
        return None
    found = _PERCENTILES.fullmatch(band)
    if not found or float(found[1]) >= float(found[2]):
        raise table.error("band", f"band cannot be '{band}'", 'Write "learned", or like "p5-p95".')
    return float(found[1]), float(found[2])
