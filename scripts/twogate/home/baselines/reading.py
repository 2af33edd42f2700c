"""Reading `baselines.md`. The files beside it are opened only when something in them is needed."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

from twogate.base.errors import did_you_mean
from twogate.base.markdown import Document, Fence, Section, fenced_lines
from twogate.base.tables import Row, Sheet, parse_number
from twogate.base.text import YES_OR_NO
from twogate.base.times import DAY, parse_duration, parse_time
from twogate.base.toml_blocks import read_toml, toml_fences
from twogate.home.baselines import layout, rows
from twogate.home.baselines.learned import Detail, details_in, remedy
from twogate.home.baselines.rows import Builder
from twogate.home.baselines.unread import (
    IN_SETTINGS,
    refuse_misplaced_tables,
    title_of,
    unread_notes,
)
from twogate.model.baseline import Band, Baseline, PageLimits, ScoreReference
from twogate.model.check_limits import CheckLimits
from twogate.model.conditions import EXAMPLES, parse_condition
from twogate.model.incident_rows import REVIEWS, Exclusion, IncidentRow
from twogate.model.prices import Price
from twogate.model.rules import Threshold
from twogate.model.skill_limits import SkillLimits

IncidentKey = tuple[str, str, str]
_Limits = TypeVar("_Limits", CheckLimits, SkillLimits)
_SETTINGS = {layout.setting_name(f.name): f for f in (*fields(CheckLimits), *fields(SkillLimits))}
_LONGEST_WINDOW_DAYS = 3660
_FORMAT_2_PRICES = (
    Price("*opus-5-5*", 4, 20, 0.2),
    Price("*opus-4-[01]*", 15, 75),
    Price("*opus-4-2025*", 15, 75),
    Price("*opus*", 5, 25),
    Price("*sonnet-5*", 2, 10),
    Price("*sonnet*", 3, 15),
    Price("*haiku-4*", 1, 5),
)


class Naming(NamedTuple):
    healthcheck: str
    subject: str
    where: str
    kind: str  # threshold, pin, excluded, accepted or chronic


class BaselinesFile:
    """A parsed `baselines.md`. What is missing has its default, so an empty text is valid.

    `read` gives the text of another file by its path under `references/`, or "" if there is none.
    """

    def __init__(self, text: str, name: str, read: Callable[[str], str] = lambda _: "") -> None:
        self.document, self._read = Document(text, name), read
        self.header_fences = _header_fences(self.document)
        self.header = read_toml(self.document, self.header_fences)
        self.header.refuse_newer_than(layout.FORMAT)
        for key in sorted(self.header.values.keys() & _SETTINGS.keys()):
            raise self.header.error(key, f"'{key}' is not applied in the toml block", IN_SETTINGS)
        self.header.allow(layout.HEADER_KEYS)
        self.fresh_for_s = DAY * self.header.number(
            "freshness_threshold_days", layout.FRESHNESS_DAYS
        )
        days = self.header.number("source_window_days", layout.WINDOW_DAYS, minimum=1)
        self.learning_window_s = DAY * min(days, _LONGEST_WINDOW_DAYS)
        self.last_refreshed = self._last_refreshed()
        self._opened: dict[str, Document] = {}
        self._titled: dict[str, list[Section]] = defaultdict(list)
        for section in self.document.sections:
            self._titled[title_of(section)].append(section)
        refuse_misplaced_tables(self.document)
        # What has been worked out from the other files, for as long as they say the same.
        self._details = cache(details_in)
        self._baselines = cache(self._read_baselines)
        self._incidents = lru_cache(maxsize=1)(self._read_incidents)

    @property
    def is_outdated(self) -> bool:
        """Whether it is in an earlier format, or still holds learned detail as format 1 did."""
        return self.header.number("format", layout.FORMAT) < layout.FORMAT or bool(self.inline)

    @property
    def has_rules(self) -> bool:
        """Whether a person has given it a threshold, a setting, a price or an excluded window."""
        return any((self.thresholds, self._settings, self.prices, self.exclusions, self.accepted))

    def beside(self, path: str, template: str) -> Document:
        """Another file as it is now, by its path under `references/`; `template` if it is empty."""
        text = self._read(path)
        text = text if text.strip() else template
        if path not in self._opened or self._opened[path].text != text:
            name = self.document.name.removesuffix(layout.MAIN_FILE) + path
            self._opened[path] = Document(text, name)
        return self._opened[path]

    def path_of(self, document: Document) -> str:
        """The path that `beside` was given."""
        return document.name.removeprefix(self.document.name.removesuffix(layout.MAIN_FILE))

    def learned(self, healthcheck: str) -> Document:
        return self.beside(layout.learned_file(healthcheck), layout.LEARNED_TEMPLATE)

    def archive(self) -> Document:
        return self.beside(layout.ARCHIVE_FILE, layout.ARCHIVE_TEMPLATE)

    def sections(self, part: layout.Part) -> list[Section]:
        return self._titled.get(part.title.lower(), [])

    def sheets(self, part: layout.Part) -> list[Sheet]:
        tables = [table for s in self.sections(part) for table in self.document.tables(s)]
        return [Sheet(self.document, table, part.columns, part.optional) for table in tables]

    def rows(self, part: layout.Part) -> list[Row]:
        return [row for sheet in self.sheets(part) for row in sheet.rows()]

    def validate(self) -> None:
        """Raise the first fault in `baselines.md` itself."""
        _ = self.thresholds
        _ = self.check_limits, self.skill_limits, self.prices, self.exclusions, self.accepted
        _ = self.recent_incidents, self.refreshed, self._score_references, self._pooled
        _ = [self.page_limits(healthcheck) for healthcheck in self.page_rows]

    @cached_property
    def thresholds(self) -> list[Threshold]:
        return [
            Threshold(
                row.text("Healthcheck"),
                row.text("Subject"),
                row.read("Actionable when", parse_condition, EXAMPLES),
                row.where,
            )
            for row in self.rows(layout.THRESHOLDS)
        ]

    @cached_property
    def named(self) -> list[Naming]:
        """The rows by which a person has said something about a subject."""
        parts = {
            "threshold": layout.THRESHOLDS,
            "excluded": layout.EXCLUDED,
            "accepted": layout.ACCEPTED,
        }
        found = [
            Naming(row["Healthcheck"], row["Subject"] or "*", row.where, kind)
            for kind, part in parts.items()
            for row in self.rows(part)
        ]
        return found + [
            Naming(healthcheck, subject, self.summary[healthcheck][subject].where, "pin")
            for healthcheck, bands in self._pooled.items()
            for subject, band in bands.items()
            if band.pinned
        ]

    @cached_property
    def warnings(self) -> list[str]:
        """Lines that are not applied, and may have been meant to be."""
        return list(unread_notes(self.document, fenced_lines(self.header_fences)))

    @cached_property
    def check_limits(self) -> CheckLimits:
        return self._limits(CheckLimits)

    @cached_property
    def skill_limits(self) -> SkillLimits:
        return self._limits(SkillLimits)

    @cached_property
    def prices(self) -> tuple[Price, ...]:
        return tuple(_price(r) for r in self.rows(layout.PRICES) if not self.is_copied_price(r))

    def is_copied_price(self, row: Row) -> bool:
        """Whether it is a list price that format 2 wrote into the file, and is not a person's."""
        return self.is_outdated and _price(row) in _FORMAT_2_PRICES

    @cached_property
    def exclusions(self) -> list[Exclusion]:
        """The excluded windows. Accepted changes are in `accepted`."""
        found = []
        for row in self.rows(layout.EXCLUDED):
            start, end = row.read("From", parse_time), row.read("To", parse_time)
            is_date = len(row["To"]) == len("2026-03-16")  # which means all of that day
            end += DAY if is_date else 0
            if end < start or (is_date and end == start):
                raise row.error("From is after To", "Swap them.")
            found.append(Exclusion(row.text("Healthcheck"), row["Subject"] or "*", start, end))
        return found

    @cached_property
    def accepted(self) -> list[Exclusion]:
        return [_change(row) for row in self.rows(layout.ACCEPTED)]

    @cached_property
    def recent_incidents(self) -> list[tuple[Row, IncidentRow]]:
        """The incidents that have not been moved to the archive."""
        return [(row, _incident(row)) for row in self.rows(layout.INCIDENTS)]

    @property
    def incidents(self) -> list[tuple[Row, IncidentRow]]:
        """All incidents, the archive's first."""
        return list(self.incident_rows().values())

    def incident_rows(self) -> Mapping[IncidentKey, tuple[Row, IncidentRow]]:
        return self._incidents(self.beside(layout.ARCHIVE_FILE, ""))[0]

    def incidents_of(self, healthcheck: str) -> list[IncidentRow]:
        return self._incidents(self.beside(layout.ARCHIVE_FILE, ""))[1].get(healthcheck, [])

    @cached_property
    def refreshed(self) -> dict[str, float]:
        listed = self.rows(layout.FRESHNESS)
        return {row.text("Healthcheck"): row.read("Refreshed", parse_time) for row in listed}

    def refreshed_at(self, healthcheck: str) -> float | None:
        """The earlier of the file's date and the healthcheck's own; None if it has none."""
        own = self.refreshed.get(healthcheck)
        return None if own is None else min(own, self.last_refreshed or own)

    def score_references(self, healthcheck: str) -> dict[str, ScoreReference]:
        return {skill: found for skill, (_, found) in self.score_rows(healthcheck).items()}

    def page_limits(self, healthcheck: str) -> PageLimits:
        if (row := self.page_rows.get(healthcheck)) is None:
            return PageLimits()
        return PageLimits(row.read("Alone", _not_negative), row.read("Together", _not_negative))

    def has_pinned_page_limits(self, healthcheck: str) -> bool:
        row = self.page_rows.get(healthcheck)
        return bool(row and row["Mark"] != rows.page_cells(self.page_limits(healthcheck))["Mark"])

    @cached_property
    def page_rows(self) -> dict[str, Row]:
        found: dict[str, Row] = {}
        for row in self.rows(layout.PAGING):
            if found.setdefault(row.text("Healthcheck"), row) is not row:
                raise row.error(f"{row['Healthcheck']} has two Paging rows", "Delete one.")
        return found

    def score_rows(self, healthcheck: str) -> dict[str, tuple[Row, ScoreReference]]:
        return self._score_references.get(healthcheck, {})

    @cached_property
    def summary(self) -> dict[str, dict[str, Row]]:
        """Summary rows by healthcheck and subject."""
        found: dict[str, dict[str, Row]] = {}
        for row in self.rows(layout.SUMMARY):
            if (
                found.setdefault(row.text("Healthcheck"), {}).setdefault(row.text("Metric"), row)
                is not row
            ):
                raise row.error(f"{row['Metric']} has two summary rows", "Delete one.")
        return found

    @cached_property
    def inline(self) -> dict[str, dict[str, Detail]]:
        """The learned detail that stands in `baselines.md` itself, as it did in format 1."""
        return {
            healthcheck: details
            for healthcheck, details in details_in(self.document).items()
            if healthcheck in self.summary or any(detail.sheets() for detail in details.values())
        }

    def details(self, healthcheck: str) -> dict[str, Detail]:
        return self._all_details(healthcheck, self.learned(healthcheck))

    def baselines(self, healthcheck: str) -> Mapping[str, Baseline]:
        return self._baselines(healthcheck, self.learned(healthcheck))

    def _all_details(self, healthcheck: str, learned: Document) -> dict[str, Detail]:
        inline = self.inline.get(healthcheck, {})
        apart = self._details(learned).get(healthcheck, {})
        # In format 1, what stands apart is only a copy that an interrupted migration left.
        for subject in (
            apart.keys() & inline.keys() if self.header.values.get("format") != 1 else ()
        ):
            problem = f"{healthcheck} / {subject} has its section in {learned.name}"
            raise self.document.error(
                inline[subject].lines.start, problem, "Move these rows there."
            )
        return apart | inline

    def _read_baselines(self, healthcheck: str, learned: Document) -> dict[str, Baseline]:
        builders = {s: d.read() for s, d in self._all_details(healthcheck, learned).items()}
        return {
            subject: builders.get(subject, Builder()).baseline(band)
            for subject, band in self._pooled.get(healthcheck, {}).items()
            # Without its detail, a summary row that spans the whole day would pass far too much.
            if subject in builders or band.pinned
        }

    @cached_property
    def _pooled(self) -> dict[str, dict[str, Band]]:
        return {
            healthcheck: {subject: _band(row) for subject, row in listed.items()}
            for healthcheck, listed in self.summary.items()
        }

    def _read_incidents(
        self, archive: Document
    ) -> tuple[dict[IncidentKey, tuple[Row, IncidentRow]], dict[str, list[IncidentRow]]]:
        # A row is in both files if the move was interrupted; the one in `baselines.md` counts.
        listed = {incident_key(pair[1]): pair for pair in archived(archive) + self.recent_incidents}
        by_healthcheck = defaultdict(list)
        for _, record in listed.values():
            by_healthcheck[record.healthcheck].append(record)
        return listed, by_healthcheck

    @cached_property
    def _score_references(self) -> dict[str, dict[str, tuple[Row, ScoreReference]]]:
        found: dict[str, dict[str, tuple[Row, ScoreReference]]] = defaultdict(dict)
        for row in self.rows(layout.SCORE_REFERENCES):
            found[row["Healthcheck"]][row.text("Skill")] = row, _score_reference(row)
        return found

    def _last_refreshed(self) -> float | None:
        value = str(self.header.values.get("last_refreshed", ""))
        try:
            return parse_time(value) if value else None
        except ValueError as error:
            raise self.header.error("last_refreshed", str(error), 'Fix it, or write "".') from None

    def _limits(self, limits: type[_Limits]) -> _Limits:
        return limits(**{f.name: self._settings.get(f.name, f.default) for f in fields(limits)})

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults. One may stand in either table."""
        changed: dict[str, Any] = {}
        for row in self.rows(layout.SETTINGS) + self.rows(layout.SKILL_SETTINGS):
            name = row["Setting"].strip("*").lower().replace(" ", "_")
            if name not in _SETTINGS:
                raise row.error(f"unknown setting '{name}'", did_you_mean(name, _SETTINGS))
            field = _SETTINGS[name]
            parse = parse_duration if field.name.endswith("_s") else _not_negative
            value = row.read("Value", _switch if isinstance(field.default, bool) else parse)
            if value != field.default and changed.setdefault(field.name, value) != value:
                raise row.error(f"'{name}' is set twice, to different values", "Delete one row.")
        return changed


def incident_key(record: IncidentRow) -> IncidentKey:
    return record.id, record.healthcheck, record.subject


@lru_cache(maxsize=1)
def archived(archive: Document) -> list[tuple[Row, IncidentRow]]:
    return [(row, _incident(row)) for sheet in archive_sheets(archive) for row in sheet.rows()]


def archive_sheets(archive: Document) -> list[Sheet]:
    tables = [table for section in archive.sections for table in archive.tables(section)]
    columns, optional = layout.INCIDENTS.columns, layout.INCIDENTS.optional
    return [Sheet(archive, table, columns, optional) for table in tables if "id" in table.header]


def read_summary(row: Row) -> rows.Read:
    return rows.read_row([rows.SUMMARY_KEY, row["Low"], row["Median"], row["High"], row["Mark"]])


def _header_fences(document: Document) -> list[Fence]:
    """The first `toml` block, and any later one that sets one of its keys."""
    return [
        fence
        for index, fence in enumerate(toml_fences(document, layout.HEADER_KEYS))
        if index == 0 or any(f"\n{key}" in f"\n{fence.content}" for key in layout.HEADER_KEYS)
    ]


def _band(row: Row) -> Band:
    try:
        return rows.band_of(*read_summary(row)[1:])
    except ValueError as error:
        raise row.error(f"{row['Healthcheck']}/{row['Metric']}: {error}", remedy(error)) from None


def _change(row: Row) -> Exclusion:
    since, is_automatic = row.read("Since", parse_time), row["Reason"] == layout.AUTOMATIC
    return Exclusion(row.text("Healthcheck"), row["Subject"] or "*", 0, since, is_automatic)


def _score_reference(row: Row) -> ScoreReference:
    return ScoreReference(
        row.read("Mean", parse_number),
        row.read("Spread", parse_number),
        int(row.read("Scores", parse_number)),
        row.read("Until", parse_time),
        row["Scorer"],
    )


def _price(row: Row) -> Price:
    def dollars(column: str) -> float:
        return row.read(column, lambda text: _not_negative(text.removeprefix("$")))

    cached = (dollars(column) if row[column] else None for column in ("Cache read", "Cache write"))
    return Price(row.text("Model"), dollars("Input"), dollars("Output"), *cached)


def _incident(row: Row) -> IncidentRow:
    review = row["Review"].strip("*_").lower() or REVIEWS[0]
    if review not in REVIEWS:
        raise row.error(f"Review cannot be '{review}'", did_you_mean(review, REVIEWS))
    return IncidentRow(
        row.text("ID"),
        row.text("Healthcheck"),
        row.text("Subject"),
        row["Kind"],
        row.read("Start", parse_time),
        row.read("End", parse_time) if row["End"] else None,
        row.read("Peak", parse_number) if row["Peak"] else None,
        row.read("Usual", parse_number) if row["Usual"] else None,
        review,
        row["Note"],
        row["Component"],
        row["Suspect"],
        row["Issue"],
        row["Mechanism"],
    )


def _switch(text: str) -> bool:
    if text.lower() not in YES_OR_NO:
        raise ValueError(f"'{text[:40]}' is neither yes nor no")
    return YES_OR_NO[text.lower()]


def _not_negative(text: str) -> float:
    if (value := parse_number(text)) < 0:
        raise ValueError(f"{text} is below 0")
    return value
