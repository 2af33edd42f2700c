"""An anomaly's numbers in words, for every output. The text is plain: each escapes it itself."""

from __future__ import annotations

from math import isclose, isnan
from typing import TYPE_CHECKING

from twogate.base.text import counted, number
from twogate.base.times import HOUR, age, iso_date, short_time
from twogate.model import skill_text
from twogate.model.kinds import WHOLES, kind_of, quantity, quantity_range

if TYPE_CHECKING:
    from twogate.model.report import Anomaly, Reading


def evidence(seen: Anomaly) -> str:
    """The clause that follows its subject: how it moved, for how long, and against what."""
    if seen.is_skill and seen.rule:
        return skill_text.evidence(seen)
    if seen.detail or not seen.metric.name:
        return seen.detail
    if seen.kind == "low-volume":
        return "quiet: there have been no events to judge it by"
    if seen.why == "settled":
        now, was = quantity(seen.value, seen.unit), was_text(seen.value, seen.median, seen.unit)
        return f"settled at a new level on {iso_date(seen.start)}: {now}, {was}"
    if seen.why == "within-band":
        change = f"its median went from {number(seen.median)} to {number(seen.value)}"
        return f"{change}, which does not pass the baseline gate"
    parts = [f"{_movement(seen)}{_extent(seen)}", *_remarks(seen)]
    return "; ".join([*parts, *["it began before the release"] * seen.before_release])


def state(seen: Anomaly) -> str:
    """As `evidence`, with a verb and without the times, which an incident gives."""
    if seen.kind == "silent":
        return f"and all its other series stopped at {short_time(seen.last, seen.at)}"
    verb = "was " if seen.end else "will be " if seen.kind == "filling" else "is "
    text = "; ".join([_movement(seen, ", usually"), *_remarks(seen, with_band=False)])
    return text if seen.rule == "creep" else verb + text


def unconfirmed_text(seen: Anomaly) -> str:
    """Why harm in the newest samples leaves a metric unknown, and is no finding yet."""
    events = seen.measures.get("events")
    what = (
        f"{seen.measures['failed']:.0f} of {events:.0f} failed"
        if events
        else f"at {quantity(seen.value, seen.unit)}"
    )
    return f"{what} since {short_time(seen.start, seen.at)}, too briefly to confirm. Check again"


def reading_text(reading: Reading) -> str:
    """As in `772 ms (usually 194-290 ms)`."""
    text = quantity(reading.value, reading.unit)
    is_failed_share = reading.metric_kind == "errors" and reading.unit in WHOLES
    if is_failed_share and kind_of(reading.subject) != "errors":
        text += " failed"  # an objective is named for what is good, such as availability
    if reading.low is None or reading.high is None:
        return text
    return f"{text} (usually {band_text(reading.low, reading.high, reading.unit)})"


def band_text(low: float, high: float, unit: str = "") -> str:
    return quantity(low, unit) if low == high else quantity_range(low, high, unit)


def _movement(seen: Anomaly, before_band: str = "") -> str:
    """What it did. A limit's text is followed by the band only if `before_band` is given."""
    value = quantity(seen.value, seen.unit)
    band = "" if isnan(seen.low) else band_text(seen.low, seen.high, seen.unit)
    if seen.needs_no_band:
        return _against_limit(seen, value) + (f"{before_band} {band}" * bool(band and before_band))
    if usual_s := seen.measures.get("usual_silence_s"):
        quiet_s = seen.last - seen.start
        usual = f"usually at most {age(usual_s)}" if quiet_s > usual_s else "it stopped while busy"
        return f"without events for {age(quiet_s)} ({usual})"
    if not band:  # plain harm needs none
        return f"past the edge of plain harm ({value})"
    if seen.side == "frozen":
        return f"frozen at {value} (usually {band}, and moving)"
    if seen.rule == "creep":
        return f"has crept to {value} from a long-term {quantity(seen.median, seen.unit)}"
    if seen.kind == "creep":
        return f"rising slowly ({value}, usually {band})"
    return f"{'above' if seen.side == 'high' else 'below'} its band ({value}, usually {band})"


def _against_limit(seen: Anomaly, value: str) -> str:
    measures, falling = seen.measures, seen.side == "low"
    if seen.kind == "threshold":
        return f"past its hard threshold ({value}, limit {seen.threshold})"
    if seen.kind == "burn":
        rate, objective = measures["burn_rate"], seen.metric.objective or 0
        failing, over = quantity(rate * (1 - objective), "ratio"), age(measures["burn_s"])
        return (
            f"using up its error budget {number(rate, 2)} times too fast ({failing} failed over "
            f"{over}, objective {quantity(objective, 'ratio')})"
        )
    limit = quantity(measures["limit"], seen.unit)
    level = value + (" left" if falling else " used" if limit == "100%" else f" of {limit}")
    if seen.kind == "full":
        return f"full ({level})"
    left_s = measures["full_in_s"]
    hourly = quantity(abs(measures["limit"] - seen.value) / left_s * HOUR, seen.unit)
    moving = f"{'falling' if falling else 'rising'} by {hourly} an hour"
    return f"full in {age(left_s)} ({level}, {moving})"


def _extent(seen: Anomaly) -> str:
    since = "since before" if seen.measures.get("start_unseen") else "since"
    period = f"{since} {short_time(seen.start, seen.at)}"
    period += "" if seen.end is None else f", ended {short_time(seen.end, seen.at)}"
    if seen.kind in ("full", "filling", "burn") or not seen.samples:
        return f", {period}"
    samples = counted(seen.samples, "sample")
    return f" in {seen.outside} of {samples}, {period}"


def was_text(now: float, earlier: float, unit: str) -> str:
    """The level that a metric had before it settled, which it may since have come back to."""
    is_back = isclose(now, earlier, rel_tol=0.05)
    return "as it was before its last change" if is_back else f"was {quantity(earlier, unit)}"


def _remarks(seen: Anomaly, with_band: bool = True) -> list[str]:
    remarks = []
    if seen.is_thin and (events := seen.measures.get("events")):
        remarks.append(f"{seen.measures['failed']:.0f} of {events:.0f} failed")
    if seen.rule == "together":
        remarks.append("it moved at once with other series")
    elif seen.rule == "flatline":
        remarks.append("it stands still, with most of the series beside it")
    if seen.ceiling:
        remarks.append(f'past the ceiling of "{seen.entry}" ({seen.ceiling})')
    if with_band and seen.needs_no_band and not isnan(seen.low):
        remarks.append(f"usually {band_text(seen.low, seen.high, seen.unit)}")
    return remarks
