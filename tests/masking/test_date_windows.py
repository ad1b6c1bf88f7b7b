"""Dates are looked for only near years, which must find what a search of the whole text does."""

import re

from hypothesis import given
from hypothesis import strategies as st

from modelcache.masking.patterns import BUILTIN_PATTERNS, find_matches

DATE = BUILTIN_PATTERNS["date"]
DATES = st.sampled_from(["2027-01-02", "1/2/2027", "Wednesday, September 22nd, 2027", "2 Jan 1999", "2027", "20"])
GAPS = st.builds(str.__mul__, st.sampled_from(" x-.7"), st.integers(0, 90))


@given(st.lists(DATES | GAPS).map("".join))
def test_the_same_dates_are_found(text):
    assert find_matches(text, [("date", DATE)]) == [(*match.span(), "date") for match in re.finditer(DATE, text)]
