"""PO files, as GNU msgfmt compiles them and Python's gettext then reads them."""

import gettext
import io
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelcache.base.errors import ContractError, UsageError
from modelcache.inputs.split.document import with_answers
from modelcache.inputs.split.strings import split, split_source
from support.real import missing

TEMPLATE = r"""# A title.
#, fuzzy
msgid ""
msgstr ""
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#. A button
msgctxt "verb"
msgid "Open"
msgstr ""

msgid ""
"\nCaf\303\251 "
"\"hours\"\n"
msgstr ""

#, c-format
msgid "One file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""
"""
GERMAN = r"""msgid ""
msgstr "Language: de\nContent-Type: text/plain; charset=UTF-8\nPlural-Forms: nplurals=2; plural=n != 1;\n"

msgid "Save"
msgstr "Sichern"

#, fuzzy
#~ msgid "Gone"
#~ msgstr "Weg"

#, fuzzy, c-format
#| msgid "Open %s"
msgid "Close %s"
msgstr "Öffne %s"

msgid "%d day"
msgid_plural "%d days"
msgstr[0] "%d Tag"
msgstr[1] ""
"""


def compiled(text):
    if not shutil.which("msgfmt"):
        missing("GNU msgfmt is not installed")
    done = subprocess.run(["msgfmt", "-c", "-o", "-", "-"], input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return gettext.GNUTranslations(io.BytesIO(done.stdout))


def translated(document):
    return with_answers(document, [document.fit(piece, f"Ü {piece.text}") for piece in document.pieces])


@pytest.mark.parametrize(
    "language", ["ja", "de", "fr", "is", "ru", "pl", "cs", "ro", "lt", "lv", "sl", "ga", "ar", "cy"]
)
def test_a_template_becomes_a_catalog_of_its_language(language):
    document = split_source(TEMPLATE, "app.pot", language)
    catalog = compiled(copy := translated(document))
    assert catalog.info()["language"] == language
    assert catalog.pgettext("verb", "Open") == "Ü Open"
    assert catalog.gettext('\nCafé "hours"\n') == '\nÜ Café "hours"\n'
    assert {catalog.ngettext("One file", "", n) for n in (0, 2, 5, 21, 101)} == {"Ü %d files"}
    again = split(copy, "out.po")
    assert [(p.name, again.words(p)) for p in again.pieces] == [(p.name, f"Ü {p.text}") for p in document.pieces]


def test_a_message_says_what_it_is_about():
    assert [piece.about for piece in split_source(TEMPLATE, "", "Polish").pieces] == [
        "context verb; A button",
        "",
        "plural form for 1",
        "plural form for 2, 3, 4, 22, 23",
        "plural form for 0, 5, 6, 7, 8",
    ]


def test_unanswered_messages_show_the_source():
    document = split_source(TEMPLATE, "app.pot", "de")
    catalog = compiled(with_answers(document, [None, None, document.fit(document.pieces[2], "Eine Datei"), None]))
    assert [catalog.ngettext("One file", "", n) for n in (1, 2)] == ["Eine Datei", "%d files"]
    assert catalog.pgettext("verb", "Open") == "Open"


def test_translations_stay_and_guesses_become_notes():
    document = split_source(GERMAN, "de.po", "German")
    assert [piece.text for piece in document.pieces] == ["Close %s", "%d days"]
    assert document.pieces[0].context == ("Fuzzy before: Öffne %s",)
    assert translated(document) == (
        GERMAN.replace('#, fuzzy, c-format\n#| msgid "Open %s"', "# Fuzzy before: Öffne %s\n#, c-format")
        .replace('"Öffne %s"', '"Ü Close %s"')
        .replace('[1] ""', '[1] "Ü %d days"')
    )
    assert compiled(translated(document)).gettext("Close %s") == "Ü Close %s"
    assert compiled(document.text).gettext("Close %s") == "Close %s"


def test_an_english_catalog_gives_the_words():
    source = 'msgid ""\nmsgstr "Language: en\\n"\n\nmsgid "nav.home"\nmsgstr "Home"\n'
    assert compiled(translated(split_source(source, "en.po", "fr"))).gettext("nav.home") == "Ü Home"


@settings(max_examples=50, deadline=None)
@given(st.text(st.sampled_from('\n"\\\t\r a1') | st.characters(codec="utf-8", exclude_characters="%{}|<@$_")))
def test_any_reply_is_read_back_as_that_string(reply):
    document = split_source('msgid "Word\\n"\nmsgstr ""\n', "a.po", "de")
    try:
        copy = with_answers(document, [document.fit(document.pieces[0], reply)])
    except ContractError:
        assert not reply.strip() or set("\0\4") & set(reply)
    else:
        assert compiled(copy).gettext("Word\n") == reply.strip() + "\n"


@pytest.mark.parametrize(
    ("text", "language", "message"),
    [
        (TEMPLATE, "pirate talk", "line 20, .*msginit"),
        (GERMAN, "fr", "line 5, .*translations into de, not fr"),
        ('msgid "a"\n\nmsgid "b"\nmsgstr ""', "de", "line 3, .*expected msgstr"),
        ('msgid "a\nmsgstr ""', "de", "line 1, .*quoted string"),
        ('msgid "\\q"\nmsgstr ""', "de", "bad escape"),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_give_a_right_copy_is_refused(text, language, message):
    with pytest.raises(UsageError, match=message):
        split_source(text, "a.po", language)
