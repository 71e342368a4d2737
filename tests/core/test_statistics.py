import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from typedflow import (
    CheckError,
    ConfigError,
    Counter,
    Histogram,
    MergeStatisticsError,
    RandomPartition,
    load_pipeline,
    merge_statistics,
)


def histogram(values):
    made = Histogram("h", [10, 0, 1.5])
    for value in values:
        made.increment(value)
    return made


@given(st.lists(st.lists(st.floats(allow_nan=False)), min_size=1))
def test_merged_shards_equal_one_pass_and_stay_as_they_were(shards):
    parts = [each for shard in shards for each in (histogram(shard), Counter("c", len(shard)))]
    before = list(map(str, parts))
    merged, count = merge_statistics(parts)
    values = [value for shard in shards for value in shard]
    assert merged.counters == {
        -math.inf: sum(value < 0 for value in values),
        0: sum(0 <= value < 1.5 for value in values),
        1.5: sum(1.5 <= value < 10 for value in values),
        10: sum(value >= 10 for value in values),
    }
    assert count.count == len(values)
    assert list(map(str, parts)) == before


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Counter("h"), "Counter into the Histogram"),
        (Histogram("g", [1, 2, 10]), "names differ"),
        (Histogram("h", [1, 2, 7]), r"do not match\. Expected \[-inf, 1, 2, 10\], got \[-inf, 1, 2, 7\]$"),
    ],
)
def test_unlike_statistics_do_not_merge(other, message):
    with pytest.raises(MergeStatisticsError, match=message):
        Histogram("h", [1, 2, 10]).merge_from(other)


def test_nan_is_not_counted_silently():
    with pytest.raises(CheckError, match="NaN"):
        histogram([math.nan])


def test_a_partition_follows_its_probabilities():
    parts = load_pipeline(RandomPartition(int, ["a", "b", "c"], [0.1, 0.3], seed=0), range(3000))
    assert [len(parts[name]) / 3000 for name in "abc"] == pytest.approx([0.1, 0.3, 0.6], abs=0.03)
    assert sorted(item for part in parts.values() for item in part) == list(range(3000))


@pytest.mark.parametrize(
    ("names", "probabilities"),
    [
        (["a", "b"], [0.5, 0.5]),
        (["a", "a"], [0.5]),
        (["a", "b"], [-0.1]),
        (["a", "b", "c"], [0.7, 0.7]),
        ("ab", [0.5]),
    ],
)
def test_a_partition_refuses_what_cannot_be_one(names, probabilities):
    with pytest.raises(ConfigError):
        RandomPartition(int, names, probabilities)
