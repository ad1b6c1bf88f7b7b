"""Which parts of a page are sent, and that no reply can leave its place."""

import tomllib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from modelcache.base.errors import ContractError
from modelcache.inputs.split.document import with_answers
from modelcache.inputs.split.markdown import split

PAGES = {
    "blocks": (
        "Title\n=====\n\n## Two ##\n\nSome\n  text.\n\n- [x] done\n  1. inner\n\n> quoted\n> on\n\n"
        "| A b | `c` | 1 |\n|-|-|-|\n",
        ["Title", "Two", "Some text.", "done", "inner", "quoted on", "A b"],
    ),
    "code": (
        "```\nno way\n```\n\n    no way\n\n- yes\n\n  ~~~\n  :::tip no\n  ~~~\n\n>     no way\n\n$$\nno\n$$\n",
        ["yes"],
    ),
    "no words": ("## app.mount()\n\n`a` / <https://a.example>\n\n![](a.png)\n\n[a]: /b 'No way'\n\n<br>\n", []),
    "heading IDs": (
        "# One {#one}\n# Two {/*two*/}\n# Three { #three }\n# Four <Badge text='no' /> \\{#four}\n",
        ["One", "Two", "Three", "Four"],
    ),
    "breaks": ("> one  \n> two\n> three\\\n> four\n\n中文\n换行\n", ["one\ntwo three\nfour", "中文换行"]),
    "escape first": ("\\*starred\n", ["\\*starred"]),
    "front matter": (
        "---\ntitle: 'It''s on'\nlayout: no way\ndescription: >-\n  Two\n  lines\nhead:\n  title: no\n---\nText\n",
        ["It's on", "Two lines", "Text"],
    ),
    "TOML": ('+++\ntitle = "A \\"b\\""\nslug = "no way"\n+++\n', ['A "b"']),
    "shortcodes that hold code": (
        "{{< code-toggle file=hugo >}}\n[a]\nno = 'way'\n{{< /code-toggle >}}\n\n"
        '{{< tab name="A" lang="go" >}}\nno way\n{{< /tab >}}\n\n{{< tab name="B" >}}\nOne\n{{< /tab >}}\n',
        ["One"],
    ),
    "a rule first": ("---\n\nJust text\n\n---\n", ["Just text"]),
    "containers": (
        ":::tip Look\nOne\n:::\n\n:::note[Mind]\n\nTwo\n\n:::\n\n> [!NOTE]\n> Three\n\n<<< @/no way\n\n[[toc]]\n",
        ["Look", "One", "Mind", "Two", "Three"],
    ),
    "MkDocs": (
        '!!! note "Look"\n    One\n\n    === "Tab"\n\n        Two\n\n        ```\n        no\n        ```\n\n'
        "            no way\n\n/// tip | Mind\n\nThree\n\n///\n\n{* ../no.py *}\n\nTerm\n: Meaning\n",
        ["Look", "One", "Tab", "Two", "Mind", "Three", "Term", "Meaning"],
    ),
    "alert with its text": ("> [!NOTE] One\n> two\n", ["One two"]),
    "MyST": ("```{note}\n:class: no\nOne\n```\n\n```{r}\nno way\n```\n", ["One"]),
    "MDX": (
        "import A from 'a'\nexport const b = {\n  no: 1,\n\n  way: 2\n}\n\n<Tabs\n  values={[{a: 'b > c'}]}\n>\n"
        "  <Tab>\n    One\n    ```js\n    no\n\n    way\n    ```\n  </Tab>\n</Tabs>\n\n{/* no\n\nway */}\n\n"
        "<Note>Two</Note>\n\n<CodeBlock>\nno way\n</CodeBlock>\n\nimport taxes are due\n",
        ["One", "Two", "import taxes are due"],
    ),
    "HTML": (
        "<script>\nno\n\nway\n</script>\n<!-- no\n\nway -->\n"
        "<details><summary>One</summary>\nTwo <b>b</b>\n</details>\n"
        "<table>\n    <tr>\n        <td>Three</td><td>Four</td>\n    </tr>\n</table>\n<div>\n\n    no way\n\n</div>\n",
        ["One", "Two <b>b</b>", "Three", "Four"],
    ),
    "Hugo": (
        "{{% note %}}\nOne\n{{% /note %}}\n\n{{< highlight go >}}\nno\n\nway\n{{< /highlight >}}\n\nTwo\n",
        ["One", "Two"],
    ),
    "labels": (
        "See [Docs], [x] and [docs][]\n\n[^1]: Note[^1]\n\n[docs]: /d\n",
        ["See [Docs][Docs], [x] and [docs][docs]", "Note[^1]"],
    ),
}


@pytest.mark.parametrize("name", PAGES)
def test_prose_is_sent_and_an_echo_gives_the_page_back(name):
    text, wanted = PAGES[name]
    page = split(text, "a.md")
    assert [piece.text for piece in page.pieces] == wanted
    assert with_answers(page, [page.fit(piece, piece.text) for piece in page.pieces]) == text


def test_context_is_the_title_and_the_heading_above():
    page = split("# Guide\n\nOne\n\n## Setup {#s}\n\nTwo\n", "a.md")
    assert [piece.context for piece in page.pieces] == [("Guide",), ("Guide",), ("Guide",), ("Guide", "Setup")]


def rewritten(text, reply, path="a.md"):
    page = split(text, path)
    return with_answers(page, [page.fit(page.pieces[0], reply), *[None] * (len(page.pieces) - 1)])


@pytest.mark.parametrize(
    ("text", "reply", "wanted"),
    [
        ("| a |\n|-|\n", "b | c\nd", "| b \\| c d |\n|-|\n"),
        ("|a|\n|-|\n", "b\\", "|b&#92;|\n|-|\n"),
        ("a\n---\n", "b | c", "b &#124; c\n---\n"),
        ("# a {#a}\n", "b\nc", "# b c {#a}\n"),
        ("a\n", "3. Mai", "3\\. Mai\n"),
        ("<p>a</p>\n", "3. Mai", "<p>3&#46; Mai</p>\n"),
        ("a\n", "b < c {d} <script>", "b < c \\{d\\} &lt;script>\n"),
        ("> - a  \n>   b\n", "c\n- d", "> - c  \n>   \\- d\n"),
        ("a <img alt='b' src='c'>\n", "d <img alt='e' src='c'>", "d <img alt='e' src='c'>\n"),
        ("---\ntitle: a\n---\n", 'b: "c"', '---\ntitle: "b: \\"c\\""\n---\n'),
        ('!!! note "a"\n', 'b "c"', '!!! note "b &quot;c&quot;"\n'),
        ("[a]\n\n[a]: /a\n", "[b][a]", "[b][a]\n\n[a]: /a\n"),
        ("# Set up\n\n[Go](#set-up)\n", "Aufbau", '# Aufbau<a id="set-up"></a>\n\n[Go](#set-up)\n'),
        ("a *b*\n", "c<em>d</em>", "c<em>d</em>\n"),
        ("# Set up\n", "Aufbau", "# Aufbau\n"),
        ("## Set up\n", "Aufbau", '## Aufbau<a id="set-up"></a>\n'),
        ("## Set up\n", "SET UP", "## SET UP\n"),
        ("## Set up {#s}\n", "Aufbau", "## Aufbau {#s}\n"),
        ('<a name="set-up"></a>\n## Set up\n', "Aufbau", '<a name="set-up"></a>\n## Aufbau\n'),
        ("## _Use_ `<b>` [now](x)\n", "`<b>` [a](x)", '## `<b>` [a](x)<a id="use-b-now"></a>\n'),
        ("## Node.js tips\n", "Tipps", '## Tipps<a id="nodejs-tips"></a><a id="node-js-tips"></a>\n'),
        ('## Set up<a id="s"></a>\n', "Aufbau", '## Aufbau<a id="s"></a><a id="set-up"></a>\n'),
    ],
)
def test_a_reply_is_mended(text, reply, wanted):
    assert rewritten(text, reply) == wanted


def test_mdx_has_no_bare_angle_bracket_and_no_import():
    assert rewritten("a\n", "import b < c", "a.mdx") == "&#105;mport b &lt; c\n"


@pytest.mark.parametrize(
    ("text", "reply", "message"),
    [
        ("a\n", " \n", "empty"),
        ("a  \nb\n", "c d", "must have 2"),
        ("a [b]\n\n[b]: /b\n", "c [d][e]", r'label "\[b\]"'),
        ("a <B c={1} />\n", "d <B c={2} />", "copied exactly"),
        ("a <b>c</b>\n", "d </b>e<b>", "order"),
        ("a {{ b }}\n", "c {{ d }}", "expression"),
        ("a <!-- b --> c\n", "<!-- b --> d", "must not start"),
    ],
)
def test_a_reply_is_refused(text, reply, message):
    with pytest.raises(ContractError, match=message):
        rewritten(text, reply)


SIGNS = [
    *"\n\n\r\t  ab#>-+*=_|`~\\[]():<{}\"'!&.",
    "1.",
    "```",
    "---",
    "    ",
    "<div>",
    "<!--",
    "-->",
    "<b>",
    "</b>",
    "[x]: y",
]
REPLIES = st.lists(st.sampled_from(SIGNS) | st.characters(codec="utf-8"), min_size=1, max_size=9).map("".join)
PLACES = [
    "word\n",
    "word <b>b</b> <!-- c --> d\n",
    "# word\n",
    "word\n---\n",
    "- word\n- b\n",
    "- # word\n",
    "1. word\n   - b\n",
    "> word  \n> b\n",
    "- word\\\n  b\n",
    "| word | b |\n|-|-|\n| c | d |\n",
    "|word|b|\n|-|-|\n",
    "word | b\n-|-\nc | d\n",
    "1 | 2\n-|-\nword | d\n",
    "1 | 2\n-|-\n3 | word\n",
    ":::tip\nword\n:::\n",
]
OTHER_PARSER = MarkdownIt().enable("table")


def blocks(text):
    found = {}
    tokens = OTHER_PARSER.parse(text, found)
    return [(token.type, token.tag, token.map) for token in tokens], found, [token.content for token in tokens]


@settings(max_examples=1500, deadline=None)
@given(st.sampled_from(PLACES), REPLIES, st.sampled_from(["a.md", "a.mdx"]))
def test_no_reply_changes_the_blocks_that_another_parser_sees(place, reply, path):
    text = f"```\nbefore\n```\n\n{place}\n# `after`\n"
    try:
        after = blocks(rewritten(text, reply, path))
    except ContractError:
        return
    before = blocks(text)
    assert after[:2] == before[:2]
    assert all(new == old or "word" in old for new, old in zip(after[2], before[2], strict=True))


@settings(max_examples=300, deadline=None)
@given(
    st.sampled_from(["title: a", "title: 'a'", 'title: "a"', "title: >\n  a", "title = 'a'", 'title = "a"']), REPLIES
)
def test_front_matter_holds_any_reply(field, reply):
    fence, other, load = ("+++", "n = 1", tomllib.loads) if "=" in field else ("---", "n: 1", yaml.safe_load)
    text = rewritten(f"{fence}\n{field}\n{other}\n{fence}\n", f"Say {reply}")
    assert load(text[4:-4]) == {"title": split(text, "a.md").pieces[0].text, "n": 1}


@settings(max_examples=500, deadline=None)
@given(st.lists(st.sampled_from([*SIGNS, "é", "word ", ":::", '!!! a "b"', "<A>", "</A>", "$$", "<p>"]), max_size=25))
def test_any_text_has_pieces_in_order(signs):
    page = split("".join(signs).replace("\r", ""), "a.md")
    edges = [edge for piece in page.pieces for edge in (piece.start, piece.end)]
    assert edges == sorted(edges)
    assert all(piece.text.strip() and piece.start < piece.end for piece in page.pieces)
