import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.histories import MONDAY, series_of
from twogate.base.times import DAY, HOUR
from twogate.detect.deviation import deviations
from twogate.detect.learn import learn
from twogate.detect.ranks import Groups, medians_of_six, percentile, sorted_threes
from twogate.detect.scan import LOOKBACK_S, scan
from twogate.detect.timing import Grid
from twogate.home.baselines.editing import store_baselines
from twogate.home.baselines.layout import baselines_template
from twogate.home.baselines.reading import BaselinesFile
from twogate.model.baseline import Band, Baseline, Limit

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
finite = st.floats(allow_nan=False, allow_infinity=False)
small_lists = st.lists(st.integers(-9, 9), min_size=18, max_size=60).map(
    lambda v: np.array(v, float)
)


@st.composite
def troubled(draw):
    """Three calm days, then five with gaps, steps, spikes and frozen spells; and its baseline."""
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    step_s = draw(st.sampled_from([60, 300, 1800, HOUR]))
    seconds = np.arange(0, 8 * DAY, step_s)
    values = 100 + draw(st.sampled_from([0, 40])) * np.sin(2 * np.pi * seconds / DAY)
    values += random.normal(0, 4, len(seconds))
    kept = random.random(len(seconds)) > draw(st.sampled_from([0, 0.3]))
    for _ in range(8):
        start = random.uniform(3, 8) * DAY
        spell = (seconds >= start) & (seconds < start + np.exp(random.uniform(6, 12.5)))
        fault = random.integers(4)
        if fault == 0:
            kept &= ~spell | (random.random(len(seconds)) < 0.03)
        else:
            values[spell] = 100 if fault == 1 else values[spell] * random.uniform(0, 2)
    series = series_of(values[kept], times=MONDAY + seconds[kept])
    return series, learn(series.between(0, MONDAY + 3 * DAY)), random.choice(series.times[-100:])


@given(troubled())
def test_later_samples_change_no_verdict(case):
    series, baseline, at = case
    whole, cut = scan(series, baseline), scan(series.between(0, at), baseline)
    assert deviations(cut, at, DAY) == deviations(whole, at, DAY)
    assert np.array_equal(cut.passing, whole.passing[: len(cut.series)])


@given(troubled())
def test_samples_older_than_the_lookback_change_no_verdict(case):
    series, baseline, at = case
    whole, cut = (
        [
            (d.side, d.kind, d.strength, d.end, d.passed)
            for d in deviations(scan(part, baseline), at, DAY)
        ]
        for part in (series, series.between(at - DAY - LOOKBACK_S, at))
    )
    assert sorted(cut, key=str) == sorted(whole, key=str)


@given(troubled())
def test_a_moving_value_inside_its_written_band_never_passes(case):
    series, baseline, _ = case
    passing = np.flatnonzero(scan(series, baseline).passing)
    for index in passing[:: len(passing) // 50 + 1]:
        time, value = series.times[index], series.values[index]
        band = baseline.band(int(time % DAY // HOUR), (time - MONDAY) // DAY % 7 >= 5)
        assert not band.low <= value <= band.high or value == series.values[index - 1]


def through_markdown(baseline):
    file = BaselinesFile(baselines_template(), "baselines.md")
    edits = store_baselines(file, "api", {"m": baseline})
    summary, detail = (
        document.edited([edit for edit in edits if edit.document is document])
        for document in (file.document, file.learned("api"))
    )
    return BaselinesFile(summary, "baselines.md", lambda _: detail).baselines("api")["m"]


@given(st.lists(finite, min_size=1, max_size=30), st.sampled_from([None, 0]), st.booleans())
def test_any_values_give_a_baseline_that_survives_markdown(values, margin, by_percentile):
    metric = {"margin": margin, "percentiles": (5, 95) if by_percentile else None}
    series = series_of(np.resize(values, 240), HOUR, **metric)
    baseline = learn(series)
    assert through_markdown(baseline) == baseline
    for band in (baseline.pooled, *baseline.hours.values()):
        assert band.low <= band.median <= band.high
    assert all(
        np.isfinite(d.strength) for d in deviations(scan(series, baseline), MONDAY + DAY, DAY)
    )


@given(st.floats(-1e140, 1e140), st.sampled_from([None, 0]))
def test_a_constant_is_inside_its_own_band(value, margin):
    series = series_of(np.full(48, value), HOUR, margin=margin)
    assert not scan(series, learn(series)).side.any()


@given(st.data())
def test_any_numbers_that_a_person_writes_can_be_judged_by(data):
    series = series_of(np.resize(data.draw(st.lists(finite, min_size=1)), 60))
    learned = learn(series_of(np.arange(72) % 24, HOUR))
    distance = finite.map(abs)
    band = Band(*sorted(data.draw(st.tuples(finite, finite, finite))), data.draw(distance))
    limits = st.dictionaries(
        st.sampled_from(list(learned.limits)), st.builds(Limit, distance, distance)
    )
    traits = st.dictionaries(st.sampled_from(list(learned.traits)), finite)
    baseline = Baseline(band, {1: band._replace(pinned=True)}, data.draw(limits), data.draw(traits))
    found = deviations(scan(series, baseline), series.times[-1], DAY)
    assert all(0 <= each.strength <= 1000 for each in found)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 7])
def test_a_very_short_series_can_be_scanned(count):
    baseline = learn(series_of(np.arange(300) % 7))
    assert scan(series_of([99] * count), baseline).passing.sum() == max(count - 1, 0)


@given(small_lists, st.integers(1, 3))
def test_rolling_medians_match_numpy(values, stride):
    def slowly(count):
        starts = range(len(values) - (count - 1) * stride)
        return [np.median(values[start::stride][:count]) for start in starts]

    assert sorted_threes(values, stride)[1].tolist() == slowly(3)
    assert medians_of_six(values, stride).tolist() == slowly(6)


@given(small_lists, st.floats(0, 100))
def test_percentiles_match_numpy(values, percent):
    assert percentile(np.sort(values), percent) == pytest.approx(np.percentile(values, percent))
    numbers = np.arange(len(values)) ** 2 % 5  # never 2 or 3
    slowly = [
        np.percentile(values[numbers == n], percent) if n in numbers else 77 for n in range(5)
    ]
    groups = Groups(numbers, 5)
    found = groups.percentiles(values, (percent,))[0]
    assert np.where(groups.sizes, found, 77) == pytest.approx(slowly)


@given(st.datetimes().filter(lambda moment: moment.year >= 1970))
def test_slots_match_the_calendar(moment):
    seconds = np.datetime64(moment, "s").astype(float)
    slots = Grid(np.array([seconds]), "UTC", HOUR).slots
    assert slots == [moment.hour + 24 * (moment.weekday() >= 5)]
