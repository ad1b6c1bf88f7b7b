"""Damaged and random input to the parsers gives a right result or their own error, never a crash."""

import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from modelcache.base import jsontext
from modelcache.base.errors import UsageError
from modelcache.base.reply import Reply
from modelcache.base.units import parse_duration, parse_size
from modelcache.cache.entry import BadEntryError, Entry, decode_entry
from modelcache.inputs.diff import read_patch
from support.searching import damaged

PATCH = b"""diff --git a/old.py b/new.py
similarity index 80%
rename from old.py
rename to new.py
index 1111111..2222222 100644
--- a/old.py
+++ b/new.py
@@ -1,3 +1,3 @@ def main():
 one
-two
+2
 three
\\ No newline at end of file
diff --git "a/caf\\303\\251.png" "b/caf\\303\\251.png"
new file mode 100644
index 0000000..3333333
Binary files /dev/null and "b/caf\\303\\251.png" differ
--- plain.txt\t2027-01-01
+++ plain.txt\t2027-01-02
@@ -0,0 +1 @@
+only
"""
ENTRY = Entry("a" * 64, 1798883385.5, 60.0, "p.json", "openai/m", Reply({"answer": "é"}, "m-1", 3, 4, 0.5), {"k": "1"})


@given(damaged(PATCH))
def test_patches(data):
    with suppress(UsageError):
        for file in read_patch(data, "the patch", []).files:
            assert file.path.encode()
            assert all(b"\n" not in line.encode() and number >= 0 for line, number in file.lines)


@given(damaged(ENTRY.encode()))
def test_entries(data):
    with suppress(BadEntryError):
        assert decode_entry(data, ENTRY.key).encode() == ENTRY.encode()


@given(st.text("0123456789.-+_ einfsmhdKMGB²٣") | st.text(), st.sampled_from([parse_duration, parse_size]))
def test_durations_and_sizes(text, parse):
    with suppress(UsageError):
        assert 0 <= parse(text, "flag") < 1e40 or text.strip().lower() == "never"


@given(st.integers(95, 105), st.text('[]{}"\\a'))
def test_only_brackets_outside_strings_count_as_nesting(depth, text):
    try:
        jsontext.loads("[" * depth + json.dumps(text * 20) + "]" * depth)
        refused = False
    except ValueError:
        refused = True
    assert refused == (depth > 100)
