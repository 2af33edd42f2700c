"""The refresh: relearn healthchecks' baselines, and write them into the home in one edit."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from math import inf

from twogate.base.errors import InputError, TwogateError
from twogate.base.markdown import Edit
from twogate.base.times import DAY, iso
from twogate.base.writing import Writer
from twogate.detect.holding import Held
from twogate.detect.pins import unpinned
from twogate.detect.relearn import Relearned, relearn_all
from twogate.detect.together import page_limits, past_moves
from twogate.home.baselines import editing
from twogate.home.baselines.layout import AUTOMATIC
from twogate.home.baselines.reading import BaselinesFile
from twogate.home.files import edit_baselines, fit_to_home, read_home_files
from twogate.home.locate import Home
from twogate.home.targets import Target
from twogate.judge import parts
from twogate.model.baseline import ACCEPTED, STEP, Baseline, PageLimits, ScoreReference
from twogate.model.incident_rows import Exclusion
from twogate.model.rules import names_subject
from twogate.model.series import Missing, Series
from twogate.monitor.load import load
from twogate.monitor.refresh_report import Refreshed, move_of

# Is told what is being worked on, and what share of the work is done, if that is known.
Progress = Callable[[str, float | None], None]

_BATCH = 256  # series in memory at once, however many the source has


@dataclass
class _Learned:
    """What a refresh has worked out for one healthcheck, before any of it is written."""

    target: Target
    report: Refreshed
    outcomes: dict[str, Relearned] = field(default_factory=dict)
    retired: set[str] = field(default_factory=set)
    references: Mapping[str, ScoreReference] = field(default_factory=dict)
    saw_all: bool = False
    paging: PageLimits | None = None  # None where it has nothing to weigh


def refresh(target: Target, at: float, writer: Writer, only: str = "") -> Refreshed:
    """`only` is a subject or glob; the healthcheck then does not count as refreshed."""
    learned = _learn(target, at, writer, only, lambda name, done: None)
    edit_baselines(_home_of(target), writer, partial(_edits, [learned], at))
    return learned.report


def refresh_all(
    targets: Sequence[Target], at: float, writer: Writer, progress: Progress
) -> tuple[list[Refreshed], list[TwogateError]]:
    """One healthcheck's bad input does not stop the others from being refreshed."""
    by_home: dict[Home, list[_Learned]] = defaultdict(list)
    reports, failures = [], []

    def show(index: int, name: str, done: float | None) -> None:
        known = done is not None or index > 0
        progress(name, (index + (done or 0)) / len(targets) if known else None)

    for index, target in enumerate({(t.home, t.name): t for t in targets}.values()):
        try:
            learned = _learn(target, at, writer, "", partial(show, index))
            by_home[_home_of(target)].append(learned)
        except TwogateError as error:
            failures.append(error)
    for home, its in by_home.items():
        try:
            edit_baselines(home, writer, partial(_edits, its, at))
            fit_to_home(home, writer)
            reports += [each.report for each in its]
        except TwogateError as error:
            failures.append(error)
    return reports, failures


def held_back(target: Target, subject: str, at: float, writer: Writer) -> Sequence[Held]:
    """Return the spells of one subject that a refresh would not learn. Nothing is written."""
    outcome = _learn(target, at, writer, subject, lambda name, done: None).outcomes.get(subject)
    return outcome.held if outcome else ()


def starting_point(series: Series, baselines: Mapping[str, Baseline]) -> Baseline | None:
    """A new pod starts from a sibling's baseline, so that trouble it was born with is held."""
    found = parts.baseline_of(series, baselines)
    return found if found is None or found is baselines.get(series.name) else unpinned(found)


def _home_of(target: Target) -> Home:
    if target.is_path or target.home is None:
        remedy = "A path is learned anew at each check; `twogate add NAME PATH` keeps baselines."
        raise InputError(f"'{target.name}' is a path, not a healthcheck", remedy)
    return target.home


def _learn(target: Target, at: float, writer: Writer, only: str, progress: Progress) -> _Learned:
    home_files = read_home_files(_home_of(target), writer)
    file, learning = home_files.baselines, home_files.learning(target)
    file.validate()
    learning = replace(learning, refreshed_at=file.refreshed_at(target.name) or -inf)
    old, until = file.baselines(target.name), at - file.check_limits.window_s
    after = until - learning.reach_s(target.healthcheck, old.values())
    progress(target.name, None)
    learned = _Learned(target, Refreshed(target.name))
    banded = tuple(metric for metric in target.healthcheck.metrics if not metric.alert)
    if target.healthcheck.metrics and not banded:
        return replace(learned, saw_all=not only)
    target = replace(target, healthcheck=replace(target.healthcheck, metrics=banded))
    loaded = load(target, after, at, expected=old)
    newest: dict[str, float] = {}  # the time of each series' last sample
    expected = max(len(old), len(target.healthcheck.metrics))

    def wanted() -> Iterator[Series]:
        for item in loaded.learnable(at):
            if isinstance(item, Missing):
                learned.report.missing.append(item)
            elif not only or names_subject(only, item.name):
                newest[item.name] = float(item.times[-1]) if len(item) else 0
                done = len(newest) / expected if len(newest) <= expected else None
                progress(f"{target.name}: {item.name}", done)
                yield item

    stream, moves = wanted(), {}
    while batch := list(islice(stream, _BATCH)):
        olds = [starting_point(each, old) for each in batch]
        for each, outcome in zip(batch, relearn_all(batch, olds, learning, until, at), strict=True):
            learned.outcomes[each.name] = outcome
            moves[each.name] = past_moves(each, outcome.baseline, learning, until)
    latest = max(newest.values(), default=at)
    steps = [o.baseline.traits.get(STEP, 0) for o in learned.outcomes.values() if o.baseline]
    silent_s = file.check_limits.silent_steps * max(steps, default=0)  # a month may be one step
    if not loaded.fleet and latest <= until - max(learning.window_s, silent_s):
        why = f"no samples since {iso(latest)}" if latest else "no samples"
        learned.report.missing += [Missing(name, why) for name in newest]
        learned.outcomes, learned.report.ended = {}, latest or None
    learned.report.notes = loaded.notes
    learned.saw_all = not only and not learned.report.unreachable
    if learned.saw_all:
        if len(learned.outcomes) > 1 and any(moves.values()):
            baselines = {name: each.baseline for name, each in learned.outcomes.items()}
            learned.paging = page_limits(moves, baselines, learning, until)
        have = {name for name, outcome in learned.outcomes.items() if outcome.baseline}
        silent = {gap.subject for gap in learned.report.missing}
        learned.retired = parts.retired(target.healthcheck, old, newest, at, have) - silent
    if loaded.fleet:
        from twogate.judge.fleet.quality import next_references

        # An earlier release learned bands for its skills.
        learned.retired = set(file.summary.get(target.name, ()))
        learned.references = references = file.score_references(target.name)
        if not learned.report.unreachable:
            learned.references = next_references(loaded.fleet, at, references, file.skill_limits)
    return learned


def _edits(all_learned: Sequence[_Learned], at: float, file: BaselinesFile) -> list[Edit]:
    """For the files as they are now: a person may have pinned a row while the source was read."""
    paging = {each.target.name: each.paging for each in all_learned if each.paging}
    edits, refreshed = [], []
    for learned in all_learned:
        name, written = learned.target.name, file.baselines(learned.target.name)
        outcomes = {s: o for s, o in learned.outcomes.items() if s not in learned.retired}
        new = {s: outcome.baseline for s, outcome in outcomes.items() if outcome.baseline}
        obsolete = learned.retired | (outcomes.keys() - new.keys())
        listed = obsolete & file.summary.get(name, {}).keys()
        dropped = {s for s in listed if not (s in written and written[s].has_pins)}
        learned.report.moves = [
            move_of(s, written.get(s), outcomes.get(s), s in dropped, learned.target)
            for s in sorted(dropped | outcomes.keys())
        ]
        edits += editing.store_baselines(file, name, new)
        edits += editing.drop_baselines(file, name, dropped)
        edits += _settling(file, name, outcomes, at)
        edits += editing.store_score_references(file, name, learned.references)
        renewed = learned.target.is_fleet or any(outcomes[s].ready_at is None for s in new)
        if (learned.saw_all and renewed) or (new and name not in file.refreshed):
            refreshed.append(name)
    edits += editing.mark_refreshed(file, refreshed, at)
    return edits + editing.store_page_limits(file, paging)  # a new section goes below those rows


def _settling(
    file: BaselinesFile, healthcheck: str, outcomes: Mapping[str, Relearned], at: float
) -> list[Edit]:
    """Add a row for each level that settled, and drop such rows once no baseline rests on them."""

    def is_spent(change: Exclusion) -> bool:
        if not change.automatic or change.healthcheck != healthcheck:
            return False
        outcome = outcomes.get(change.subject)
        baseline = outcome.baseline if outcome else file.baselines(healthcheck).get(change.subject)
        is_used = baseline and baseline.traits.get(ACCEPTED) == change.end
        return not is_used and at - change.end > file.learning_window_s + DAY

    edits = editing.drop_accepted(file, is_spent)
    for subject, outcome in outcomes.items():
        if outcome.settled:
            edits += editing.add_accepted(file, healthcheck, subject, outcome.settled, AUTOMATIC)
    return edits
