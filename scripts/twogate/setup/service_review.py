"""`self-review` of a service: how often it paged, how often rightly, and what would sharpen it."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from twogate.base.errors import InputError
from twogate.base.tables import table
from twogate.base.text import code_span, counted, escape_markdown, first_few
from twogate.base.times import WEEK, iso, iso_date
from twogate.base.writing import Writer
from twogate.followup.incidents import dismissed_ids
from twogate.followup.news import PAGES_KEPT_S
from twogate.followup.notify import scope_of
from twogate.followup.proposals import ceiling_for
from twogate.followup.run import remembered
from twogate.home.files import read_home_files
from twogate.home.targets import Target
from twogate.model.incident_rows import IncidentRow
from twogate.model.rules import Rules
from twogate.setup.chronic import audit

_NOISIEST = 5
_DISMISSALS = 2  # of one subject, before an entry is suggested
_SPENT = ("unused", "expired")


@dataclass(frozen=True)
class Tally:
    incidents: int
    confirmed: int
    dismissed: int


@dataclass(frozen=True)
class Step:
    """Something that a person could do, and the command that does it."""

    subject: str  # a metric, or the title of a chronic entry
    why: str
    command: str


@dataclass(frozen=True)
class ServiceReview:
    healthcheck: str
    at: float
    pages: list[int]  # in each week, the latest first
    weeks: list[Tally]
    noisiest: dict[str, Tally]
    unreviewed: list[str]
    to_add: list[Step]
    to_retire: list[Step]


def review_service(target: Target, at: float, writer: Writer) -> tuple[ServiceReview, str, Path]:
    """Returns the review of the last four weeks and its article, which it writes to the path."""
    if target.home is None:
        remedy = "Give it a healthcheck with `twogate add`, and run `check --record` for a while."
        raise InputError(f"{target.name} is not a fleet, and has no home with its record", remedy)
    files, ends = read_home_files(target.home), range(int(at), int(at - PAGES_KEPT_S), -WEEK)
    rules, own = files.rules(target), files.baselines.incidents_of(target.name)
    rows = [row for row in own if at - PAGES_KEPT_S < row.start <= at]
    kept = remembered(target.memory).get(scope_of(target))
    pages = (
        max((each.memory.paged_at for each in kept.channels.values()), key=len, default=())
        if kept
        else ()
    )
    starts = {row.id: row.start for row in sorted(rows, key=lambda row: -row.start)}
    by_subject = defaultdict(list)
    for row in rows:
        by_subject[row.subject].append(row)
    tallies = {subject: _tally(its) for subject, its in by_subject.items()}
    noisy = [subject for subject, each in tallies.items() if each.incidents > each.confirmed]
    noisy.sort(key=lambda s: (-tallies[s].dismissed, tallies[s].confirmed - tallies[s].incidents))
    titles = {entry.title for entry in rules.chronic}
    audits = audit(target.home, at, PAGES_KEPT_S) if titles else []
    states = [(each.entry.title, each) for each in audits if each.entry.title in titles]
    review = ServiceReview(
        target.name,
        at,
        [sum(end - WEEK < page <= end for page in pages) for end in ends],
        [_tally([row for row in rows if end - WEEK < starts[row.id] <= end]) for end in ends],
        {subject: tallies[subject] for subject in noisy[:_NOISIEST]},
        sorted(starts.keys() - {row.id for row in rows if row.review != "unreviewed"}),
        [
            Step(title, "it is proposed", _chronic("accept", title, "--cause", "..."))
            for title, each in states
            if each.state == "proposed"
        ]
        + [step for subject in noisy for step in _entry_for(by_subject[subject], rules)],
        [
            Step(title, f"{each.state}: {each.detail}", _chronic("reject", title))
            for title, each in states
            if each.state in _SPENT
        ],
    )
    article = _article(review)
    path = target.home.root / "articles" / f"self-review-{Path(target.name).name}-{iso_date(at)}.md"
    writer.write(path, article)
    return review, article, path


def review_json(review: ServiceReview) -> dict[str, Any]:
    return asdict(review) | {"at": iso(review.at)}


def _tally(rows: Sequence[IncidentRow]) -> Tally:
    confirmed = {row.id for row in rows if row.review == "confirmed"}
    return Tally(len({row.id for row in rows}), len(confirmed), len(dismissed_ids(rows)))


def _entry_for(rows: Sequence[IncidentRow], rules: Rules) -> Iterator[Step]:
    """Yields an entry for a subject that is dismissed again and again, and was never confirmed."""
    reviews, first = Counter(row.review for row in rows), rows[0]
    ceiling = ceiling_for([row for row in rows if row.review == "dismissed"])
    is_noise = reviews["dismissed"] >= _DISMISSALS and not reviews["confirmed"]
    if is_noise and ceiling and not rules.entries_for(first.subject):
        match = f"{first.healthcheck} / {first.subject}"
        words = "--match", match, "--ceiling", str(ceiling), "--cause", "..."
        why = f"it was dismissed {reviews['dismissed']} times"
        yield Step(first.subject, why, _chronic("add", f"Noise in {first.subject}", *words))


def _chronic(*words: str) -> str:
    return shlex.join(["twogate", "chronic", *words])


def _article(review: ServiceReview) -> str:
    incidents, confirmed, dismissed = map(
        sum, zip(*(asdict(w).values() for w in review.weeks), strict=True)
    )
    summary = (
        f"{counted(review.pages[0], 'page')} this week, and {sum(review.pages)} in four weeks."
    )
    if incidents:
        summary += (
            f" Of {counted(incidents, 'recorded incident')}, {confirmed / incidents:.0%} were "
            f"confirmed and {dismissed / incidents:.0%} dismissed."
        )
    counts = "Incidents", "Confirmed", "Dismissed"
    weeks = [
        (iso_date(review.at - back * WEEK), str(pages), *map(str, asdict(week).values()))
        for back, (pages, week) in enumerate(zip(review.pages, review.weeks, strict=True))
    ]
    noisiest = [(name, *map(str, asdict(each).values())) for name, each in review.noisiest.items()]
    waiting = escape_markdown(first_few(review.unreviewed, 8))
    ask = "Each `twogate incident confirm ID` or `dismiss ID` sharpens the next refresh."
    sections = {
        "By week": table(("Week to", "Pages", *counts), weeks),
        "Noisiest subjects": table(("Subject", *counts), noisiest),
        "Waiting for your review": [f"{waiting}. {ask}"] if waiting else [],
        "Entries that you could add": [*map(_line, review.to_add)],
        "Entries that you could retire": [*map(_line, review.to_retire)],
    }
    lines = [
        f"# {escape_markdown(review.healthcheck)}: self-review to {iso_date(review.at)}",
        "",
        summary,
    ]
    lines += [
        line for title, body in sections.items() if body for line in ("", f"## {title}", "", *body)
    ]
    return "\n".join(lines) + "\n"


def _line(step: Step) -> str:
    return f"- {escape_markdown(f'{step.subject}: {step.why}')}. {code_span(step.command)}"
