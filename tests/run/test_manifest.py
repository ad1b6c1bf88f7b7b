"""What an output folder remembers, with no cache at all."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from modelcache.base.errors import UsageError
from modelcache.inputs.split.document import whole
from modelcache.run.split.manifest.records import formatted, parse
from support.pages import Site, shout

PAGE = """\
# Setup {#setup}

First you install it. Then you *run* it.

Second comes the config.

```sh
# fetch it
make get

# build it
make all
```

- one item
- two items

| Name | Default |
| - | - |
| port | yes |
| host | yes |

Last words.
"""


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.write(PAGE)
    site.run()
    return site


def test_a_second_run_asks_nothing_and_writes_nothing(site):
    before = site.manifest.stat().st_mtime_ns, site.output()
    assert site.run() == []
    assert (site.manifest.stat().st_mtime_ns, site.output()) == before
    assert "SECOND COMES THE CONFIG." in site.output()
    assert not re.search("(?i)second|install", site.manifest.read_text())


def test_only_what_changed_is_asked_and_the_manifest_is_that_of_a_first_run(site, tmp_path):
    site.edit("Second comes", "New here.\n\nNext comes")
    site.edit("# Setup {#setup}", "## Setup {#start}")
    site.edit("make all", "make most")
    site.edit("Last words.", "> Last\n> words.")
    assert site.run() == ["New here.", "Next comes the config."]
    fresh = Site(tmp_path / "fresh")
    fresh.write((tmp_path / "en/a.md").read_text())
    fresh.run()
    assert (site.output(), site.manifest.read_text()) == (fresh.output(), fresh.manifest.read_text())


EDITS = {
    "reworded": ("SECOND COMES THE CONFIG.", "Dann kommt\ndie Konfiguration."),
    "split": ("IT. THEN", "IT.\n\nTHEN"),
    "joined": ("IT.\n\nSECOND", "IT. SECOND"),
    "added": ("SECOND COMES THE CONFIG.\n", "SECOND COMES THE CONFIG.\n\n> Eine Anmerkung.\n"),
    "added at the top": ("# SETUP", "Vorweg.\n\n# SETUP"),
    "added item": ("- TWO ITEMS", "- TWO ITEMS\n- drei"),
    "added row": ("| HOST | YES |", "| HOST | YES |\n| mehr | nein |"),
    "comment": ("# build it", "# bauen"),
    "added comment": ("make all\n", "make all\n\n# fertig\n"),
    "deleted code": ("\n\n# build it\nmake all", ""),
    "repeated cell": ("| PORT | YES |", "| PORT | ja |"),
    "heading's ID": ("{#setup}", "{#einrichtung}"),
    "added cell": ("| HOST | YES |", "| HOST | YES | mehr |"),
    "without words": ("| PORT |", "| 80 |"),
    "moved": (
        "FIRST YOU INSTALL IT. THEN YOU *RUN* IT.\n\nSECOND COMES THE CONFIG.",
        "SECOND COMES THE CONFIG.\n\nFIRST YOU INSTALL IT. THEN YOU *RUN* IT.",
    ),
    "sorted items": ("- ONE ITEM\n- TWO ITEMS", "- TWO ITEMS\n- ONE ITEM"),
    "sorted rows": ("| PORT | YES |\n| HOST | YES |", "| HOST | YES |\n| PORT | YES |"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_persons_edit_survives_other_changes(site, edit):
    site.correct(*EDITS[edit])
    corrected = site.output()
    assert (site.run(), site.output()) == ([], corrected)
    site.edit("Last words.", "Final words.\n\nAnd more.")
    assert site.run() == ["Final words.", "And more."]
    wanted = corrected.replace("LAST WORDS.", "FINAL WORDS.\n\nAND MORE.")
    assert site.output() == wanted
    site.run(model="two")
    site.run(model="two", refresh=True)
    assert (site.output(), site.dropped) == (wanted, [])
    assert site.run(model="two") == []


def test_a_correction_goes_with_its_source_and_is_named(site):
    site.correct("SECOND COMES THE CONFIG.", "Zweitens.")
    site.correct("# build it", "# bauen")
    site.edit("Second comes", "Next comes")
    site.edit("make all", "make most")
    assert site.run() == ["Next comes the config."]
    assert site.pages["a.md"].dropped == [
        (5, "Zweitens."),
        (7, "```sh\n# fetch it\nmake get\n\n# bauen\nmake all\n```"),
    ]
    assert "# build it\nmake most" in site.output()


def test_a_persons_order_goes_with_its_source_and_is_named(site):
    site.correct("ONE ITEM", "eins")
    site.run(model="two")
    site.correct("- eins\n- TWO ITEMS", "- TWO ITEMS\n- eins")
    site.edit("two items", "more items")
    assert (site.run(model="two"), site.dropped) == (["more items"], ["- TWO ITEMS\n- eins"])
    assert "\n\n- eins\n- MORE ITEMS\n\n" in site.output()


def test_a_changed_cell_of_sorted_rows_stays_in_its_row(site):
    site.correct(*EDITS["sorted rows"])
    site.edit("host | yes", "host | no")
    site.run()
    assert ("| PORT | YES |\n| HOST | NO |" in site.output(), len(site.dropped)) == (True, 1)


def test_an_answer_without_words_is_no_correction(site):
    site.run(model="two", answer=lambda text: "k.A." if text == "Default" else shout(text))
    site.correct("LAST WORDS", "Zuletzt")
    site.run(model="three")
    assert ("| NAME | DEFAULT |" in site.output(), len(site.pages["a.md"].corrected)) == (True, 1)


def test_a_source_that_was_copied_over_its_output_is_no_correction(site):
    before = site.output()
    (site.out / "a.md").write_text(PAGE)
    site.run()
    assert site.output() == before


def test_an_output_with_conflict_markers_is_refused(site):
    site.correct("LAST WORDS.", "<<<<<<< HEAD\nEins.\n=======\nZwei.\n>>>>>>> other")
    with pytest.raises(UsageError, match="merge conflict"):
        site.run()


def test_a_correction_follows_a_paragraph_that_is_moved_and_repeated(site):
    site.correct("SECOND COMES THE CONFIG.", "Zweitens | so.")
    site.edit("Second comes the config.\n\n", "")
    site.edit("Last words.", "Last words.\n\nSecond comes the config.")
    site.edit("| host |", "| Second comes the config. |")
    assert site.run() == []
    assert site.output().endswith("| Zweitens \\| so. | YES |\n\nLAST WORDS.\n\nZweitens | so.\n")


def test_an_added_note_outlives_a_change_to_the_paragraph_before_it(site):
    site.correct(*EDITS["added"])
    site.edit("Second comes", "Next comes")
    site.run()
    assert "NEXT COMES THE CONFIG.\n\n> Eine Anmerkung.\n\n```sh" in site.output()


def test_one_change_in_a_page_that_was_reworded_and_split_drops_one_correction(tmp_path):
    site = Site(tmp_path)
    site.write("Short one.\n\nA much longer one, with two sentences. This is the second of them.\n\nThe end of it.\n")
    site.run()
    (site.out / "a.md").write_text(
        "Ein kurzer.\n\nEin viel längerer, mit zwei Sätzen.\n\nDies ist der zweite davon.\n\nDas Ende davon.\n"
    )
    site.edit("The end", "The close")
    site.run()
    assert site.dropped == ["Das Ende davon."]
    assert site.output().endswith("Sätzen.\n\nDies ist der zweite davon.\n\nTHE CLOSE OF IT.\n")


def test_a_deleted_paragraph_or_page_is_translated_again(site):
    before = site.output()
    site.correct("SECOND COMES THE CONFIG.\n\n", "")
    assert (site.run(), site.output()) == (["Second comes the config."], before)
    (site.out / "a.md").unlink()
    site.run()
    assert site.output() == before


def test_formatting_and_line_ends_are_no_corrections(site):
    text = site.output().replace("*RUN*", "_RUN_").replace("IT. THEN", "IT.\nTHEN").replace("\n- ", "\n* ")
    text = text.replace("| - | - |", "| ---- | ------- |").replace("| YES |", "| YES     |")
    (site.out / "a.md").write_bytes(text.replace("\n", "\r\n").encode())
    site.manifest.write_bytes(site.manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert (site.run(), site.output()) == ([], text)
    assert len(site.run(model="two", answer=str.lower)) == 12
    assert site.output() == PAGE.lower()


def test_unanswered_pieces_are_asked_again_and_old_answers_stand_in(site):
    site.edit("Last words.", "New words.")
    site.run(model="two", answer=lambda text: None)
    assert "SECOND COMES" in site.output() and "New words." in site.output()
    assert site.run(model="one", answer=lambda text: None) == ["New words."]
    assert len(site.run(model="two")) == 12
    assert site.run(model="two") == []


@pytest.mark.parametrize("stop_before", ["pages", "manifest"])
@pytest.mark.parametrize("edited_since", [False, True])
def test_a_killed_run_loses_no_correction_and_makes_none(site, stop_before, edited_since):
    site.correct("ONE ITEM", "eins")
    site.edit("Second comes", "Inserted.\n\nSecond comes")
    site.run(model="two", answer=str.title, stop_before=stop_before)
    if edited_since:
        site.correct("# SETUP", "# Einrichtung") if stop_before == "pages" else site.correct("# Setup", "# Einrichtung")
    site.run(model="three", answer=str.lower)
    wanted = (site.path / "en/a.md").read_text().lower().replace("one item", "eins")
    assert site.output() == (wanted.replace("# setup", "# Einrichtung") if edited_since else wanted)
    assert (site.dropped, site.manifest.read_text().count("page ")) == ([], 1)


def test_empty_pages_and_whole_files(site):
    site.write("", "empty.md")
    site.write("Plain text.\n\nMore.\n", "b.txt")
    assert site.run() == ["Plain text.\n\nMore."]
    site.correct("MORE", "Mehr", "b.txt")
    assert site.run(model="one", refresh=True, glob="[be]*") == []
    assert (site.output("empty.md"), site.output("b.txt")) == ("", "PLAIN TEXT.\n\nMehr.\n")


@pytest.mark.parametrize("is_corrected", [False, True])
def test_a_page_that_is_split_in_another_way_is_written_anew(site, is_corrected):
    by_piece = site.output()
    site.run(mode=whole, answer=str.upper)
    assert (site.output(), site.dropped) == (PAGE.upper(), [])
    if is_corrected:
        site.correct("ONE ITEM", "eins")
    site.run()
    assert (site.output(), "eins" in "".join(site.dropped), bool(site.dropped)) == (by_piece, *[is_corrected] * 2)


def test_a_locale_file_may_lose_all_its_messages_and_gain_some(tmp_path):
    site = Site(tmp_path)
    for text in ('{\n  "a": "A b",\n  "c": "C d"\n}\n', "{}\n", '{\n  "e": "E f"\n}\n'):
        site.write(text, "a.json")
        site.run()
        wanted = {key: value.upper() for key, value in json.loads(text).items()}
        assert (json.loads(site.output("a.json")), site.dropped) == (wanted, [])


def test_no_hash_depends_on_a_secret_and_a_new_one_reaches_the_page(tmp_path):
    page = "Log in at postgres://app:{0}@db/app now.\n\n```\nDB_PASSWORD={0}\n```\n"
    sites = Site(tmp_path / "1"), Site(tmp_path / "2")
    for site, password in zip(sites, ("x7Kq2mPz9w", "b4Tn8vRc3y"), strict=True):
        site.write(page.format(password))
        site.run()
    assert sites[0].manifest.read_text() == sites[1].manifest.read_text()
    assert sites[0].run() == []
    sites[0].write(page.format("b4Tn8vRc3y"))
    sites[0].run()
    assert sites[0].output() == sites[1].output()
    sites[0].write("Other.\n", "b.md")
    (sites[0].path / "en/a.md").unlink()
    sites[0].run()
    assert sites[0].removed == ["a.md"]


def test_outputs_go_with_their_sources_unless_a_person_changed_them(site):
    for name in ("old/gone.md", "edited.md", "pinned.md", "unmatched.md"):
        site.write(f"Page {name[:3]} here.\n", name)
    site.run()
    site.correct("HERE", "hier", "pinned.md")
    site.run(model="two")
    site.correct("HERE.", "HERE. ", "edited.md")
    for name in ("old/gone.md", "edited.md", "pinned.md"):
        (site.path / "en" / name).unlink()
    site.run(glob="a.md")
    assert (site.removed, site.left) == (["old/gone.md"], ["edited.md", "pinned.md"])
    assert sorted(path.name for path in site.out.glob("[!.]*")) == ["a.md", "edited.md", "pinned.md", "unmatched.md"]


def test_a_folder_that_has_moved_loses_nothing(site, tmp_path):
    site.write("Other.\n", "b.md")
    site.run()
    site.out = shutil.copytree(site.out, tmp_path / "deeper/de")
    assert (site.run(glob="a.md"), site.removed) == ([], [])


@pytest.mark.parametrize("name", ["../outside.md", "link/outside.md", "link.md", "{root}/outside.md", ".git/x", "a\0"])
def test_a_name_in_the_manifest_reaches_nothing_outside(site, name):
    (site.out / ".git").mkdir()
    victims = [shutil.copy(site.out / "a.md", path) for path in (site.path / "outside.md", site.out / ".git/x")]
    (site.out / "link").symlink_to(site.path)
    (site.out / "link.md").symlink_to(victims[0])
    name, pages = name.format(root=site.path), parse(site.manifest.read_text(), "")
    source = "../en/" + "x/" * name.count("/") + "gone.md"
    site.manifest.write_text(formatted({**pages, name: [pages["a.md"][0]._replace(source=source)]}))
    site.run()
    assert site.removed == []
    assert all(path.exists() for path in [*victims, site.out / "link.md"])


@pytest.mark.parametrize("moves_output", [False, True])
def test_a_renamed_page_keeps_its_answers_and_corrections(site, moves_output):
    site.correct("ONE ITEM", "eins")
    before = site.output()
    for folder in ("en", "de") if moves_output else ("en",):
        (site.path / folder / "a.md").rename(site.path / folder / "b.md")
    assert (site.run(), site.output("b.md")) == ([], before)


@pytest.mark.parametrize(
    ("text", "message"), [("modelcache manifest 3\n", "newer modelcache"), ("modelcache manifest 1\n\n{", "is damaged")]
)
def test_a_manifest_that_cannot_be_read_is_an_error(site, text, message):
    site.manifest.write_text(text)
    with pytest.raises(UsageError, match=message):
        site.run()


def test_spaces_at_the_ends_of_a_manifests_lines_are_no_damage(site):
    site.manifest.write_text(site.manifest.read_text().replace("\n", " \n"))
    assert site.run() == []


def test_runs_at_the_same_time_share_a_folder(tmp_path):
    for number in range(40):
        Site(tmp_path).write(f"Page {'x' * number}.\n", f"{number % 4}-{number}.md")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: Site(tmp_path).run(glob=f"{n}-*"), range(4)))
    assert Site(tmp_path).run() == []


def merged(site, ours, theirs):
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
        return subprocess.run(command, cwd=site.path, capture_output=True).returncode

    assert git("init", "-b", "main") == git("add", ".") == git("commit", "-m", "base") == git("branch", "other") == 0
    for branch, change in (("other", theirs), ("main", ours)):
        assert git("checkout", branch) == 0
        change()
        site.run()
        assert git("add", ".") == git("commit", "-m", branch) == 0
    return git("merge", "other") == 0


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (("First you", "Now you"), ("Second comes", "Next comes")),
        (("Second comes", "Next comes"), ("make get", "make fetch")),
        (("First you", "Added.\n\nFirst you"), ("Last words.", "Last words.\n\nAdded too.")),
    ],
)
def test_branches_that_changed_different_paragraphs_merge(site, ours, theirs):
    assert merged(site, lambda: site.edit(*ours), lambda: site.edit(*theirs))
    manifest = site.manifest.read_text()
    assert (site.run(), site.pages["a.md"].corrected, site.manifest.read_text()) == ([], set(), manifest)


@pytest.mark.parametrize(
    "theirs",
    [
        ("Second comes", "Added.\n\nSecond comes"),
        ("| host |", "| new | row |\n| host |"),
        ("make all\n```", "make all\n```\n\n    more"),
    ],
)
def test_a_merge_that_kept_one_sides_manifest_doubles_nothing(site, theirs):
    manifest = site.manifest.read_text()
    site.edit(*theirs)
    site.run()
    site.manifest.write_text(manifest)
    with pytest.raises(UsageError, match="where the source has new text too"):
        site.run()


def test_branches_that_added_different_pages_merge(site):
    assert merged(site, lambda: site.write("Bee.\n", "b.md"), lambda: site.write("Sea.\n", "c.md"))
    assert site.run() == []


@pytest.mark.parametrize("sides", [(0, 0), (1, 1), (0, 1)])
def test_conflict_markers_in_the_manifest_are_read(site, sides):
    def change(word):
        site.edit("First you", f"{word} you")
        site.edit("Last words", f"{word} words")

    site.correct("ONE ITEM", "eins")
    assert not merged(site, lambda: change("Our"), lambda: change("Their"))
    assert "<<<<<<<" in site.manifest.read_text()
    for path in (site.path / "en/a.md", site.out / "a.md"):
        text = path.read_text()
        for side in sides:
            text = re.sub(r"<{7}.*\n(.*\n)={7}\n(.*\n)>{7}.*\n", rf"\{side + 1}", text, count=1)
        path.write_text(text)
    assert (site.run(), site.dropped, len(site.pages["a.md"].corrected)) == ([], [], 1)
    assert "<<<<<<<" not in site.manifest.read_text()


def test_messages_are_found_by_name_in_a_copy_that_was_sorted_and_indented(tmp_path):
    site = Site(tmp_path)
    source = {"save": "Save", "menu": {"open": "Open", "close": "Close"}, "bye": "Bye"}
    site.write(json.dumps(source, indent=2), "a.json")
    site.run()
    copy = json.loads(site.output("a.json")) | {"bye": "Tschüss", "both": "Beide"}
    (site.out / "a.json").write_text(json.dumps(copy, indent=4, sort_keys=True))
    site.write(json.dumps({"new": "New", **source, "save": "Keep", "both": "Both"}, indent=2), "a.json")
    assert site.run() == ["New", "Keep"]
    assert (json.loads(site.output("a.json")), site.dropped) == (copy | {"new": "NEW", "save": "KEEP"}, [])
    assert site.run(model="two") == ["New", "Keep", "Open", "Close"]


def test_comments_and_messages_that_only_the_copy_has_stay(tmp_path):
    site = Site(tmp_path)
    site.write("save: Save\nopen: Open\nbye: Bye\n", "a.yml")
    site.run()
    site.correct("open:", "# geprüft\nopen:", "a.yml")
    site.correct("BYE\n", "BYE\nextra: Nur hier\n", "a.yml")
    site.edit("Bye\n", "Bye\nnew: New\n", "en/a.yml")
    for model in ("one", "two"):
        site.run(model)
        assert site.output("a.yml") == "save: SAVE\n# geprüft\nopen: OPEN\nbye: BYE\nextra: Nur hier\nnew: NEW\n"
    site.edit("open:", "between: Between\nopen:", "en/a.yml")
    site.run()
    assert site.dropped == ["# geprüft\nopen: OPEN"]
    assert yaml.safe_load(site.output("a.yml"))["extra"] == "Nur hier"


def test_a_po_file_keeps_its_corrections(tmp_path):
    site = Site(tmp_path)
    entries = ['msgid "Save"\nmsgstr ""\n', 'msgid "Done"\nmsgstr "Fertig"\n', 'msgid "Open"\nmsgstr ""\n']
    site.write("\n".join(entries), "a.po")
    assert site.run() == ["Save", "Open"]
    site.correct('"OPEN"', '"Öffnen"', "a.po")
    site.edit('msgid "Done"', 'msgid "New"\nmsgstr ""\n\nmsgid "Done"', "en/a.po")
    assert (site.run(), site.dropped) == (["New"], [])
    assert re.findall('msgstr "(.+)"', site.output("a.po"))[1:] == ["SAVE", "NEW", "Fertig", "Öffnen"]


def test_a_copy_that_no_longer_parses_is_not_overwritten(tmp_path):
    site = Site(tmp_path)
    site.write('{"save": "Save"}', "a.json")
    site.run()
    site.correct('"SAVE"', '"Sichern",', "a.json")
    with pytest.raises(UsageError, match="not valid JSON"):
        site.run()


STEP = st.tuples(st.sampled_from(["insert", "delete", "change", "move", "correct", "run", "model"]), st.integers(0, 99))


@settings(deadline=None, max_examples=60)
@given(st.lists(STEP, max_size=14))
def test_any_history_leaves_each_paragraph_its_answer_or_its_correction(tmp_path_factory, steps):
    site, model = Site(tmp_path_factory.mktemp("site")), "one"
    source, corrections, written = [f"text {letter}" for letter in "abcde"], {}, []
    for count, (step, number) in enumerate([("run", 0), *steps, ("run", 0)]):
        at, new = number % len(source), f"text {'z' * (count + 1)}"
        if step in ("insert", "change"):
            source[at : at + (step == "change")] = [new]
        elif step == "delete" and len(source) > 1:
            del source[at]
        elif step == "move":
            source.insert(number // 10 % len(source), source.pop(at))
        elif step == "correct":
            old = written[number % len(written)]
            before, corrections[old] = corrections.get(old, shout(old)), f"mine {'y' * count}{old[4:]}"
            site.correct(f"{before}.", f"{corrections[old]}.")
        elif step in ("run", "model"):
            model += "!" * (step == "model")
            site.write("\n\n".join(f"{text}." for text in source) + "\n")
            site.run(model)
            assert sorted(site.dropped) == sorted(f"{corrections.pop(old)}." for old in set(corrections) - set(source))
            assert site.output() == "\n\n".join(f"{corrections.get(text, shout(text))}." for text in source) + "\n"
            written = list(source)
