import pytest
from hypothesis import given
from hypothesis import strategies as st

from distsearch.corpus import Selection
from distsearch.records import UserError


def test_lines_then_first_then_sample():
    assert Selection().choose(3) == Selection(first=9, sample=9).choose(3) == [1, 2, 3]
    assert Selection(lines="10-12, 3,11-13,12").choose(20) == [3, 10, 11, 12, 13]
    assert Selection(lines="3,10-20", first=3).choose(20) == [3, 10, 11]
    assert set(Selection(first=10, sample=4).choose(1000)) < set(range(1, 11))


@given(st.integers(1, 99), st.integers())
def test_a_larger_sample_contains_the_smaller(size, seed):
    smaller, larger = (Selection(sample=each, seed=seed).choose(100) for each in (size, size + 1))
    assert len(smaller) == size and smaller == sorted(smaller) and set(smaller) < set(larger)


def test_a_sample_is_the_same_in_every_release():
    # for n in $(seq 100); do echo $(printf 0:$n | sha256sum) $n; done | sort | head -3
    assert Selection(sample=3).choose(100) == [15, 46, 87] != Selection(sample=3, seed=1).choose(100)


@pytest.mark.parametrize("lines", ["", "0", "5-3", "a", "1,,2", "1-", "-1", "1-99999999999", "21"])
def test_bad_lines(lines):
    with pytest.raises(UserError, match="lines"):
        Selection(lines=lines).choose(20)


@pytest.mark.parametrize("name", ["first", "sample"])
def test_counts_start_at_one(name):
    with pytest.raises(UserError, match=f"{name} is 0"):
        Selection(**{name: 0})
