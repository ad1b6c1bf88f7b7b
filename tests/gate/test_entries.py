"""The gate's quick way to read an entry gives what the plain way does."""

from hypothesis import given
from hypothesis import strategies as st

from modelcache.base.reply import Reply
from modelcache.cache.entry import BadEntryError, Entry, decode_entry
from modelcache.gate.entries import decode_quickly

KEY = "a" * 64
_LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(_LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.just("checksum"), inner))


def read(decode, data):
    try:
        return decode(data, KEY)
    except BadEntryError as error:
        return str(error)


@given(VALUES, st.data())
def test_sound_and_damaged_entries_read_alike(value, choices):
    data = Entry(KEY, 1e9, 60.0, "prompt", "route", Reply(value), {}).encode()
    assert read(decode_quickly, data).reply.value == value
    at = choices.draw(st.integers(0, len(data) - 1))
    damaged = data[:at] + choices.draw(st.binary(max_size=2)) + data[at + 1 :]
    assert read(decode_quickly, damaged) == read(decode_entry, damaged)
