import pytest

from modelcache.base.errors import UsageError
from modelcache.masking.patterns import BUILTIN_PATTERNS, parse_pattern
from modelcache.masking.placeholders import Placeholders
from modelcache.masking.secrets import SecretScanner


def table_for(*patterns):
    return Placeholders(SecretScanner({}), [parse_pattern(pattern, "the flag") for pattern in patterns])


def test_a_pattern_is_a_name_or_a_name_with_a_regex():
    assert parse_pattern("uuid", "the flag") == ("uuid", BUILTIN_PATTERNS["uuid"])
    assert table_for(r"build-id=id=(\d+)").mask("id=41", "text") == "id=[volatile:build-id#1]"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("path", "unknown pattern 'path'; did you mean 'paths'"),
        ("a b=x", "may have only letters"),
        ("=x", "may have only letters"),
        ("id=", "is empty"),
        ("id=(", "is not valid"),
    ],
)
def test_a_bad_pattern_is_refused(text, complaint):
    with pytest.raises(UsageError, match=f"^the flag: .*{complaint}"):
        parse_pattern(text, "the flag")


@pytest.mark.parametrize(
    "date",
    [
        *("2027-01-02", "2027/12/31", "1/2/2027", "31/12/2027", "02.01.2027", "Saturday, January 2, 2027"),
        *("Sat Jan 02 2027", "2 January 2027", "Sat, 02 Jan 2027", "May 3rd, 2027", "Sep. 30, 2027"),
    ],
)
def test_a_date_is_hidden_whole(date):
    assert table_for("date").mask(f"Today is {date}.", "text") == "Today is [volatile:date#1]."


@pytest.mark.parametrize(
    "text",
    ["gpt-4o-2024-08-06", "2027-13-01", "2027-01-32", "1.2.2027", "/blog/2027/01/02/", "2027-01-02.md", "May 2027"],
)
def test_what_only_looks_like_a_date_stays(text):
    assert table_for("date").mask(text, "text") == text


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Enters a subfolder of a checkout that lies in the home folder."""

    def enter(name):
        home = tmp_path.resolve() / name
        (home / "shop/.git").mkdir(parents=True)
        (home / "shop/src").mkdir()
        monkeypatch.setenv("HOME", f"{home}/")
        monkeypatch.chdir(home / "shop/src")
        return home

    return enter


def test_two_jobs_ask_the_same_and_get_their_own_folders_back(job):
    for name in ("first", "second (2)"):
        home, table = job(name), table_for("paths")
        text = f'"{home}/shop", file://{home}/shop/a.py, cc -I{home}/shop/src\\n{home}/.config and {home}/shop-2.'
        assert table.mask(text, "text") == (
            '"[volatile:checkout#1]", file://[volatile:checkout#1]/a.py, cc -I[volatile:checkout#1]/src'
            "\\n[volatile:home#1]/.config and [volatile:home#1]/shop-2."
        )
        assert table.restore("cat [volatile:checkout#1]/a.py") == f"cat {home}/shop/a.py"


def test_another_folder_with_the_same_start_or_end_stays(job):
    home = job("first")
    text = f"/mnt{home}/shop {home}.old {home}2 .{home}"
    assert table_for("paths").mask(text, "text") == text


def test_a_checkout_is_known_by_the_link_that_led_to_it(job, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(job("first") / "shop")
    monkeypatch.setenv("PWD", f"{tmp_path}/link/src")
    assert table_for("paths").mask(f"{tmp_path}/link/a.py", "text") == "[volatile:checkout#1]/a.py"


def test_the_root_is_nobodys_home(job, monkeypatch):
    job("first")
    monkeypatch.setenv("HOME", "/")
    assert table_for("paths").mask("ls / /usr", "text") == "ls / /usr"
