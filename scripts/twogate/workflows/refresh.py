"""The refresh: relearn a healthcheck's baselines, and write them into `baselines.md`."""

from collections.abc import Callable, Iterable, Mapping

from twogate import sources
from twogate.analysis.baseline import Baseline, ScoreReference
from twogate.analysis.moves import Refreshed, move_of
from twogate.analysis.relearn import Relearned, relearn
from twogate.analysis.rules import metric_of, names_subject
from twogate.documents.baselines import BaselinesFile, learned, records
from twogate.documents.markdown import Edit
from twogate.errors import InputError
from twogate.model import Missing, Series
from twogate.system.writing import Writer
from twogate.times import DAY
from twogate.workflows.fetching import fetch
from twogate.workflows.living import edit_baselines, read_living
from twogate.workflows.targets import Target, load_fleet

_GONE_AFTER_S = DAY  # a label set that is silent this long, while its siblings go on, is retired


def refresh(
    target: Target,
    at: float,
    writer: Writer,
    only: str = "",
    progress: Callable[[str], None] = lambda _: None,
) -> Refreshed:
    """`only` is a subject or glob; the healthcheck then does not count as refreshed."""
    if target.is_path or target.home is None:
        remedy = (
            "A path is learned anew at each check; `twogate add NAME PATH` keeps its baselines."
        )
        raise InputError(f"'{target.name}' is a path, not a healthcheck", remedy)
    living = read_living(target.home, writer)
    living.baselines.validate()
    old, lessons = living.baselines.baselines(target.name), living.lessons(target)
    until = at - living.baselines.check_limits.window_s
    result = Refreshed(target.name)
    fetched, references = _inputs(target, living.baselines, until - lessons.window_s, at, result)
    outcomes: dict[str, Relearned] = {}
    newest: dict[str, float] = {}
    for item in fetched:
        if isinstance(item, Missing):
            result.missing.append(item)
        elif not only or names_subject(only, item.name):
            progress(item.name)
            outcome = relearn(item, old.get(item.name), lessons, until, at)
            if outcome.baseline or not item.metric.per_run or item.name in old:
                outcomes[item.name] = outcome
            newest[item.name] = float(item.times[-1]) if len(item) else 0
    retired = set() if only or result.unreachable else _retired(target, old, newest, result, at)
    retired |= {name for name, outcome in outcomes.items() if name in old and not outcome.baseline}
    new = {n: o.baseline for n, o in outcomes.items() if o.baseline and n not in retired}
    renewed = any(o.baseline and o.ready_at is None for o in outcomes.values()) or target.is_fleet
    complete = renewed and not only and not result.unreachable

    def plan(file: BaselinesFile) -> list[Edit]:
        # Pins are read again here: a person may have made one while the source was being read.
        now = file.baselines(target.name)
        dropped = {name for name in retired if name in now and not now[name].has_pins}
        result.moves = [
            move_of(name, now.get(name), outcomes.get(name), name in dropped)
            for name in sorted(dropped | (outcomes.keys() - (retired - now.keys())))
        ]
        edits = learned.store_baselines(file, target.name, new)
        edits += learned.drop_baselines(file, target.name, dropped)
        edits += records.store_score_references(file, target.name, references)
        if complete or (new and target.name not in file.refreshed):
            edits += records.mark_refreshed(file, target.name, at)
        return edits

    edit_baselines(target.home, writer, plan)
    return result


def _inputs(
    target: Target, file: BaselinesFile, after: float, at: float, result: Refreshed
) -> tuple[Iterable[Series | Missing], Mapping[str, ScoreReference]]:
    if not target.is_fleet:
        source = sources.metric_source(target.healthcheck)
        result.notes = source.notes
        return fetch(source, target.healthcheck, after, at), {}
    from twogate.analysis.fleet.quality import next_references
    from twogate.analysis.fleet.series import skill_series

    fleet = load_fleet(target, at)
    result.notes = list(fleet.notes)
    references = next_references(fleet, at, file.score_references(target.name), file.skill_limits)
    return [*fleet.missing, *skill_series(fleet, at)], references


def _retired(
    target: Target,
    old: Mapping[str, Baseline],
    newest: Mapping[str, float],
    result: Refreshed,
    at: float,
) -> set[str]:
    """Subjects that are no longer watched. One that merely has no data keeps its baseline."""
    alive = {metric_of(name) for name, time in newest.items() if at - time < _GONE_AFTER_S}
    declared = {metric.name for metric in target.healthcheck.metrics}
    silent = {gap.subject for gap in result.missing}

    def is_retired(name: str) -> bool:
        if name != metric_of(name) and metric_of(name) in alive:
            return at - newest.get(name, 0) >= _GONE_AFTER_S
        return metric_of(name) not in declared if declared else False

    return {name for name in old.keys() | newest.keys() if is_retired(name) and name not in silent}
