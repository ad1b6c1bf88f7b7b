"""Tables as people save them, and the cells that are added to them."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelcache.base.errors import UsageError
from modelcache.inputs.split.rows import open_table
from modelcache.inputs.split.rows import table as rows_table
from modelcache.inputs.split.rows.cells import cell

CLEAN = 'id,Two words\n1,"Café, ""open""\nlate"\n2,\n'
FIELDS = [{"id": "1", "Two words": 'Café, "open"\nlate'}, {"id": "2", "Two words": ""}]
TABS = CLEAN.replace("id,", "id\t").replace("1,", "1\t").replace("2,", "2\t")
SEMICOLONS = TABS.replace("\t", ";")


def opened(data, name="t.csv", encoding="utf-8", reply_fields=("label",)):
    return open_table(io.BytesIO(data.encode() if isinstance(data, str) else data), name, encoding, reply_fields)


def read(*args, **options):
    with opened(*args, **options) as table:
        return [record.fault or record.fields for record in table.records() if record.fault or record.fields]


def answered(*args, reply=None, **options):
    with opened(*args, **options) as table:
        return table.head() + "".join(
            table.written(record, (reply or {"label": "x"}) if record.fields else None, record.fault and "bad")
            for record in table.records()
        )


SAVED = {
    "clean": (CLEAN,),
    "BOM": ("\ufeff" + CLEAN,),
    "CRLF": (CLEAN.replace("\n", "\r\n"),),
    "CR": (CLEAN.replace("\n", "\r"),),
    "no last line end": (CLEAN.rstrip(),),
    "semicolons": (SEMICOLONS,),
    "sep line": ("\ufeffsep=;\r\n" + SEMICOLONS,),
    "TSV": (TABS, "t.tsv"),
    "semicolons named TSV": (SEMICOLONS, "t.tsv"),
    "tabs on stdin": (TABS, "stdin"),
    "Unicode text": (TABS.encode("utf-16"), "t.txt", "utf-16"),
    "Windows": (CLEAN.encode("cp1252"), "t.csv", "cp1252"),
    "blank rows": ("\n,\n" + CLEAN.replace("\n2", "\n\n , \n2") + ",\n\n",),
    "short row": (CLEAN.replace("2,", "2"),),
    "empty columns": (',id,Two words,,\n,1,"Café, ""open""\nlate",,\n,2,,,,,\n',),
    "padded header": (CLEAN.replace("id,Two words", '" id ","Two\nwords\u00a0"'),),
    "typed": ('id, Two words\n1, "Café, ""open""\nlate"\n2, \n',),
    "JSON Lines": ("\ufeff" + "\r\n\r\n".join(map(json.dumps, FIELDS)), "stdin"),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(saved):
    assert read(*saved) == FIELDS


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ((TABS.encode("utf-16"),), "t.csv:1: it is not UTF-8 text.*utf-16"),
        ((CLEAN.encode("cp1252"),), "t.csv:2: it is not UTF-8 text.*cp1252"),
        ((CLEAN, "t.csv", "utf-16"), "it is not UTF-16 text"),
        (("\n \n",), "is empty"),
        ((",,\n",), "is empty"),
        (("Report\n\n" + CLEAN,), "t.csv:3: .*line 1 must name every column"),
        (("Report\n\n" + SEMICOLONS,), "line 1 must name every column"),
        (("Report,\n" + CLEAN,), "line 1 must name every column"),
        ((CLEAN + '3,"open\n4,x\n',), "t.csv:5: a quoted cell does not end"),
        (('a\tb\n1\t"cut\noff', "t.tsv"), "t.tsv:2: a quoted cell does not end"),
        (('[\n{"a": 1}\n]', "t.json"), "t.json:1: it starts a JSON array"),
        (('{\n "a": 1\n}', "t.json"), "t.json:1: the line is not one JSON object"),
    ],
)
def test_what_is_no_table_is_refused_with_the_cause(saved, message):
    with pytest.raises(UsageError, match=message), opened(*saved):
        pass


def test_a_huge_cell_is_read_and_a_line_past_the_limit_refused(monkeypatch):
    assert read(f"a,b\n1,{'x' * 500_000}\n") == [{"a": "1", "b": "x" * 500_000}]
    monkeypatch.setattr(rows_table, "MAX_RECORD_CHARACTERS", 1000)
    with pytest.raises(UsageError, match=r"t\.csv:2: it is over the limit of 1,000"):
        read(f"a,b\n1,{'x' * 1000}\n")


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("Name;Price, EUR\nTea;1,5\n", {"Name": "Tea", "Price, EUR": "1,5"}),
        ("a;b,c\n1,2\n", {"a;b": "1", "c": "2"}),
        ('text\n"One, two; three"\n', {"text": "One, two; three"}),
        ("a,a,a_1\n1,2,3\n", {"a_1_2": "1", "a_2": "2", "a_1": "3"}),
        (",a\n0,x\n", {"": "0", "a": "x"}),
        ('a\tb\n"Good" tea\t5" wide\n', {"a": '"Good" tea', "b": '5" wide'}),
    ],
)
def test_columns_are_told_apart(text, fields):
    assert read(text) == [fields]


@pytest.mark.parametrize(
    ("saved", "written"),
    [
        (('\ufeffa;b\r\n"1";007\r\n\r\n;\r\n2',), '\ufeffa;b;label;error\r\n"1";007;x;\r\n\r\n;;;\r\n2;;x;\r\n'),
        (("sep=|\na|b\n1|2\n",), "sep=|\na|b|label|error\n1|2|x|\n"),
        (("a\té\n1\t2\n".encode("utf-16"), "t.txt", "utf-16"), "\ufeffa\té\tlabel\terror\n1\t2\tx\t\n"),
        (("Label,error,label_2\n1,2,3\n",), "Label,error,label_2,label_3,error_2\n1,2,3,x,\n"),
        (("a,b\n1,2\n3,4,5\n6,7\n",), "a,b,,label,error\n1,2,,x,\n3,4,5,,bad\n6,7,,x,\n"),
        (('{"n": 1.10} \r\n\r\n', "t.jsonl"), '{"n": 1.10,"response":{"label":"x"}}\r\n\r\n'),
        (
            ('{"a":1}\n{"response":2}', "stdin"),
            '{"a":1,"response_2":{"label":"x"}}\n{"response":2,"response_2":{"label":"x"}}\n',
        ),
    ],
)
def test_a_table_comes_back_in_its_own_dialect(saved, written):
    assert answered(*saved) == written


def test_a_bad_line_of_json_fails_alone_and_is_kept():
    lines = answered(b'{"a":\n{"a":1}\n"text"\n{"a":"\xe9"}\n{"a":1,"a":2}\n', "t.jsonl").splitlines()
    assert [json.loads(line) for line in lines] == [
        {"line": '{"a":', "error": "bad"},
        {"a": 1, "response": {"label": "x"}},
        *({"line": text, "error": "bad"} for text in ('"text"', '{"a":"\\xe9"}', '{"a":1,"a":2}')),
    ]


@pytest.mark.parametrize("start", ["", " ", "\t", "\r", "\n", "\0", "\u00a0", "\u200b"])
@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\uff1d1"])
def test_a_models_text_never_becomes_a_formula(start, text):
    assert cell(start + text, ",").strip('"') == f"'{start}{text}"


@pytest.mark.parametrize(
    ("value", "text"),
    [(-3, "-3"), (-1.5e-9, "-1.5e-09"), ("-2.5", "-2.5"), (True, "true"), (None, ""), ([1, "a"], '"[1,""a""]"')],
)
def test_numbers_stay_numbers(value, text):
    assert cell(value, ",") == text


def test_a_cell_cannot_break_out_of_a_table_without_quoting():
    written = answered('a\tb\n"Good" tea\t1\n', reply={"label": '"=1"\t=2\n=3'})
    assert written.splitlines()[1] == '"Good" tea\t1\t\'"=1" =2 =3\t'


@given(st.text(), st.sampled_from(",;\t|"))
def test_any_text_is_one_cell(text, separator):
    line = f"a{separator}{cell(text, separator)}{separator}b\n"
    assert list(csv.reader(io.StringIO(line, newline=""), delimiter=separator)) in (
        [["a", text, "b"]],
        [["a", f"'{text}", "b"]],
    )


def test_commas_in_a_tsv_file_of_one_column_are_text():
    assert read("text\na, b\nc, d\n", "t.tsv") == [{"text": "a, b"}, {"text": "c, d"}]
