import pytest
from hypothesis import given
from hypothesis import strategies as st

from ari_hpc.settings.fields import (
    format_duration,
    format_size,
    parse_count,
    parse_duration,
    parse_size,
)


@pytest.mark.parametrize(
    "text",
    ["90m", "1h30m", "1h 30m", "1.5h", "90 Minutes", "1:30:00", "0-01:30", "5400", "\uff190m"],
)
def test_a_duration_in_any_spelling(text):
    assert parse_duration(text) == 5400


@pytest.mark.parametrize("text", ["", "soon", "-5m", "5 parsecs", "1,5h"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="like 45s"):
        parse_duration(text)


def test_a_clock_time_of_two_parts_is_ambiguous():
    with pytest.raises(ValueError, match="hours or minutes"):
        parse_duration("1:30")


@pytest.mark.parametrize("text", ["16G", "16 GB", "16gb", "16GiB", "16384", "16384M"])
def test_a_size_in_any_spelling(text):
    assert parse_size(text) == 16 * 1024**3


@given(st.integers(0, 10**9))
def test_what_is_stored_reads_back(number):
    assert parse_duration(format_duration(number)) == number
    assert parse_size(format_size(number * 1024)) == number * 1024


@pytest.mark.parametrize("text", ["2000000", "2,000,000", "2_000_000", "2M", "2000k", "2e6"])
def test_a_count_in_any_spelling(text):
    assert parse_count(text) == 2_000_000


@pytest.mark.parametrize("text", ["2.000", "2,5M", "1.5", "many"])
def test_what_is_no_count(text):
    with pytest.raises(ValueError, match="whole number"):
        parse_count(text)
