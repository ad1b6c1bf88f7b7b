import json

import pytest

from modelcache.base.errors import ContractError
from modelcache.inputs.split.strings import split

FILES = "{n, plural, =0 {No files} one {# file} other {# files of {who}}}"
GENDER = "{g, select, female {She} other {They}} left"
ARGUMENTS = "{name} {{name}} %s %1$s %(n)d %{count} %<n>d %name% $t(key) @:key.a <0/> {0} {} ${a} $A$ $1 :name %1 %.2f"


def fit(source, reply):
    document = split(json.dumps({"a": source}), "en.json")
    return json.loads(document.fit(document.pieces[0], reply))


@pytest.mark.parametrize("argument", ARGUMENTS.split())
def test_an_argument_may_move_but_not_go(argument):
    assert fit(f"Hello {argument} there", f"{argument}さん") == f"{argument}さん"
    with pytest.raises(ContractError, match=r"argument|tag"):
        fit(f"Hello {argument} there", "Hallo")


@pytest.mark.parametrize(
    ("source", "reply"),
    [
        ("%1$s has %2$d", "%2$d hat %1$s"),
        ("100% sure, 50%off", "%100 emin, %50"),
        ("Hi {{ name }}", "Hallo {{name}}"),
        ("Enter <name>", "Gib <Name> ein"),
        ("no car | {n} cars", "kein Auto | {n} Autos"),
        ("Song |||| Songs", "Трек |||| Трека |||| Треков"),
        ("Only $5, or 5% off", "Sadece 5 $, %5 indirim"),
        ("%dx%d pixels", "%d mal %d Pixel"),
        ("Tom and {name}", "Tom et l'{name}"),
        (FILES, "{n, plural, =0 {Nic} one {# plik} few {# pliki} many {# plików} other {# pliku {who}}}"),
        (FILES, "{who}{n, plural, =0 {なし} other {#件}}"),
        (GENDER, "{g, select, female {Sie} other {Er}} ging"),
    ],
)
def test_a_sound_reply_is_written(source, reply):
    assert fit(source, reply) == reply


@pytest.mark.parametrize(
    ("source", "reply", "fault"),
    [
        ("Word", " ", "empty"),
        ("Word", "\ud83d", "surrogate"),
        ("Word", "Wort {x}", "adds the argument"),
        ("Hi {{name}}", "Hallo {name}", "lacks"),
        ("Hi {name}", "Hallo {name}}", "brace"),
        ("%s has %d", "%d hat %s", "in this order: %s %d"),
        ("%d percent", "%d %", "%%"),
        ("<0>Go</0> on", "</0>Los<0>", "pairs"),
        ("Song |||| Songs", "Lied | Lieder", "||||"),
        ("car | cars", "Autos", "exactly 1"),
        (FILES, FILES.replace("other", "andere"), 'lacks the case "other"'),
        (FILES, FILES.replace("one", "eins"), 'cannot have the case "eins"'),
        (FILES, FILES.replace("=0 {No files}", ""), 'lacks the case "=0"'),
        (FILES, FILES.replace("# files", "files"), "#"),
        (FILES, FILES.replace("{who}", "{wer}"), "{who}"),
        (FILES, FILES.replace("of {who}", "d'{who}"), "apostrophe"),
        (FILES, FILES[:-1], "not a valid ICU"),
        (FILES, "Dateien von {who}", "{n, plural,"),
        (GENDER, GENDER.replace("female", "weiblich"), 'lacks the case "female"'),
    ],
    ids=ascii,
)
def test_a_broken_reply_is_refused(source, reply, fault):
    with pytest.raises(ContractError) as error:
        fit(source, reply)
    assert fault in str(error.value)
