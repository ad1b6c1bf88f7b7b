import base64
import hashlib
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest.mock import DEFAULT, Mock

import pytest

from modelcache.base.errors import StoreError
from modelcache.cache.remotes import MAX_FILE_BYTES, git, open_remote, parse_address
from modelcache.cache.remotes.git import clone, program
from support.gate import wait_until
from support.git_server import TOKEN_ONLY, WRITER, GitServer

TOKEN = WRITER.partition(":")[2]


@pytest.fixture
def url(git_server):
    return git_server.new_repository()


@pytest.fixture
def env(tmp_path, monkeypatch):
    """A user with no git settings, whose home and temporary folder are under `tmp_path`."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}


@pytest.fixture
def connect(git_server, env):
    remotes = []

    def connect(url, **variables):
        remotes.append(open_remote(parse_address(url, "the remote"), env | variables))
        return remotes[-1]

    yield connect
    for remote in remotes:
        remote.close()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(program, "PATIENCE", 2.0)


def put(remote, files):
    remote.update({name: lambda _, content=content: content for name, content in files.items()})


def entries(count, size=100):
    keys = (hashlib.sha256(b"%d" % number).hexdigest() for number in range(count))
    return {f"{key[:2]}/{key}.json": random.randbytes(size) for key in keys}


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def failure(action, *args):
    with pytest.raises(StoreError) as caught:
        action(*args)
    message = str(caught.value)
    assert message.isprintable() and TOKEN not in message
    return message


def processes_of(env):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            found += [path] * (f"HOME={env['HOME']}\0".encode() in path.read_bytes())
    return found


@pytest.fixture(params=["http", "no filters", "v0", "v0 with filters alone", "v0 without filters", "file", "ssh"])
def any_url(request, git_server, env, tmp_path):
    kind = request.param
    url = git_server.new_repository(filters=kind not in ("no filters", "v0 without filters"))
    git_server.speaks_v2 = not kind.startswith("v0")
    if kind == "v0 with filters alone":
        git_server.git(url, "config", "uploadpack.allowAnySHA1InWant", "false")
    env["GIT_SSH_COMMAND"] = script(tmp_path / "ssh", 'for last; do :; done; unset GIT_DIR; exec sh -c "$last"')
    path = git_server.path(url)
    return {"file": f"git+file://{path}", "ssh": f"git+ssh://git@127.0.0.1{path}"}.get(kind, url)


def test_files_are_written_changed_removed_and_compacted(connect, git_server, any_url):
    first = connect(any_url)
    assert (first.read(["ab/x"], [""]), first.names()) == ({}, [])
    first.compact()
    put(first, {"ab/x": b"1", "ab/empty": b"", "ab/gone": b"g", "journal0/a": b"\r\n\0", "journalf/b": b"b"})
    assert first.read(["ab/x", "ab/empty", "ab/no", "cd/no"]) == {"ab/x": b"1", "ab/empty": b""}

    second = connect(any_url)
    second.update({"ab/x": lambda old: old + b"2", "ab/gone": lambda _: None, "cd/never": lambda _: None})
    first.update({"ab/x": lambda old: old + b"3"})
    assert git_server.git(any_url, "rev-list", "--count", "refs/modelcache/ab") == "3"
    second.compact()
    assert git_server.git(any_url, "rev-list", "--count", "refs/modelcache/ab") == "1"
    git_server.git(any_url, "gc", "--prune=now")
    first.update({"ab/x": lambda old: old + b"4"})

    third = connect(any_url)
    assert third.read(["ab/x"], ["journal"]) == {"ab/x": b"1234", "journal0/a": b"\r\n\0", "journalf/b": b"b"}
    assert third.names() == ["ab/empty", "ab/x", "journal0/a", "journalf/b"]
    assert (third.names("ab/e"), third.names("a/")) == (["ab/empty"], [])
    git_server.git(any_url, "fsck", "--strict")


def test_a_remote_in_long_use_sees_what_others_write(connect, url, monkeypatch):
    monkeypatch.setattr(git, "FRESH_SECONDS", 0)
    monkeypatch.setattr(clone, "MOST_TRANSFERS", 3)
    reader, writer = connect(url), connect(url)
    for number in range(6):
        put(writer, {"ab/x": b"%d" % number})
        assert reader.read(["ab/x"]) == {"ab/x": b"%d" % number}


def test_close_removes_the_private_scratch_folders_and_use_may_go_on(connect, url, tmp_path):
    remote = connect(url)
    for content in (b"1", b"2"):
        put(remote, {"ab/x": content})
        assert remote.read(["ab/x"]) == {"ab/x": content}
        assert {path.stat().st_mode & 0o777 for path in (tmp_path / "scratch").iterdir()} == {0o700}
        remote.close()
        assert not list((tmp_path / "scratch").iterdir())


def test_a_removal_that_is_cut_short_is_finished_later_and_no_other_folder_goes(connect, url, tmp_path, monkeypatch):
    (own := tmp_path / "scratch/modelcache-git-checkout").mkdir()
    for step in range(4):
        put(remote := connect(url), {"ab/x": b"%d" % step})
        with monkeypatch.context() as patch:
            patch.setattr(os, "unlink", Mock(wraps=os.unlink, side_effect=[*[DEFAULT] * 3 * step, *[OSError] * 99]))
            remote.close()
        assert len(list(own.parent.iterdir())) == 2
        remote.names()
        remote.close()
        assert list(own.parent.iterdir()) == [own]


def test_little_of_a_large_remote_travels(connect, git_server, url):
    files = entries(2000, size=2000)
    put(connect(url), files)

    def cost(action, *args):
        git_server.requests.clear()
        git_server.sent = git_server.received = 0
        return action(*args), len(git_server.requests), git_server.sent + git_server.received

    six = dict(list(files.items())[:6])
    found, requests, size = cost(connect(url).read, six)
    assert found == six and size < 100_000
    assert cost(connect(url).read, files)[:2] == (files, requests)
    assert cost(put, connect(url), {"ab/new": b"new"})[2] < 100_000
    put(connect(url), {f"{name[:2]}/new": b"newer" for name in files})
    assert cost(connect(url).compact)[2] < 600_000


WRITING = """
import os, sys
from modelcache.cache.remotes import open_remote, parse_address
remote, me = open_remote(parse_address(os.environ["URL"], "URL"), os.environ), sys.argv[1]
sys.stdin.read()
names = [f"{(int(me) * 7 + n * 41) % 256:02x}/{me}" for n in range(6)] + [f"journal{int(me) % 16:x}/{me}"]
count = {"versions/count": lambda old: b"%d" % (int(old or 0) + 1)} if int(me) % 5 == 0 else {}
remote.update(dict.fromkeys(names, lambda _: me.encode()) | count)
remote.close()
"""


def test_fifty_writers_beside_compaction_lose_nothing(connect, url, env):
    command = [sys.executable, "-c", WRITING]
    writers = [subprocess.Popen([*command, str(n)], env=env | {"URL": url}, stdin=subprocess.PIPE) for n in range(50)]
    for writer in writers:
        writer.stdin.close()
    remote = connect(url)
    while any(writer.poll() is None for writer in writers):
        remote.compact()
    assert [writer.returncode for writer in writers] == [0] * 50
    files = remote.read([], [""])
    assert files.pop("versions/count") == b"10"
    assert sorted(map(int, files.values())) == sorted([*range(50)] * 7)


def test_a_change_is_made_again_after_a_lost_race(connect, any_url):
    rival, seen = connect(any_url), []

    def count(old):
        seen.append(old)
        if len(seen) < 3:  # The rival makes the very same change.
            rival.update({"ab/count": lambda old: (old or b"") + b"+"})
        elif len(seen) == 3:
            rival.compact()
        return (old or b"") + b"+"

    connect(any_url).update({"ab/count": count, "cd/once": lambda old: (old or b"") + b"+"})
    assert seen == [None, b"+", b"++", b"++"]
    assert connect(any_url).read([], [""]) == {"ab/count": b"+++", "cd/once": b"+"}


def test_a_writer_that_always_loses_gives_up(connect, url, monkeypatch):
    monkeypatch.setattr(git, "RACE_SECONDS", 0)

    def lose(_):
        put(connect(url), {"ab/rival": random.randbytes(8)})
        return b"x"

    assert "too busy" in failure(connect(url).update, {"ab/x": lose})


def test_a_read_does_not_wait_for_an_update(connect, url):
    remote = connect(url)
    put(remote, {"ab/x": b"1"})
    with ThreadPoolExecutor() as pool:
        remote.update({"cd/copy": lambda _: pool.submit(remote.read, ["ab/x"]).result(60)["ab/x"]})
    assert remote.read(["cd/copy"]) == {"cd/copy": b"1"}


def plant(git_server, url, ref, listing):
    tree = git_server.git(url, "mktree", "--missing", stdin="".join(f"{line}\n" for line in listing).encode())
    git_server.git(url, "update-ref", ref, git_server.git(url, "commit-tree", "-m", "planted", tree))
    return tree


def blob(git_server, url, content):
    return git_server.git(url, "hash-object", "-w", "--stdin", stdin=content)


def test_a_project_named_by_mistake_keeps_its_branches_and_tags(connect, git_server, url):
    for ref in ("refs/heads/main", "refs/heads/refs/modelcache/cd", "refs/heads/modelcache/ab", "refs/tags/v1"):
        plant(git_server, url, ref, [f"100644 blob {blob(git_server, url, b'source')}\tx"])
    before = git_server.git(url, "show-ref", "--heads", "--tags")
    remote = connect(url)
    assert remote.names() == []
    for content in (b"1", b"2"):
        put(remote, {"ab/x": content})
    remote.compact()
    assert "rejected" in failure(put, remote, {"cd/x": b"1"})  # Git takes this folder's ref for the branch.
    assert connect(url).read([], [""]) == {"ab/x": b"2"}
    assert git_server.git(url, "show-ref", "--heads", "--tags") == before


def test_odd_things_in_the_remote_are_absent_and_left_alone(connect, git_server, url, tmp_path):
    (tmp_path / ".gitconfig").write_text("[transfer]\nfsckObjects = true\n")
    small, huge = blob(git_server, url, b"small"), blob(git_server, url, bytes(MAX_FILE_BYTES + 1))
    subtree = plant(git_server, url, "refs/modelcache/UPPER", [f"100644 blob {small}\tx"])
    odd = [f"100644 blob {small}\t{name}" for name in ("..", ".git", "--upload-pack=x", "é", '"a\\nb"', "sub.x_")]
    odd += [f"120000 blob {small}\tlink", f"160000 commit {'1' * 40}\tmodule", f"040000 tree {subtree}\tsub"]
    plant(git_server, url, "refs/modelcache/ab", [*odd, f"100644 blob {huge}\thuge", f"100644 blob {small}\tgood"])
    git_server.git(url, "update-ref", "refs/modelcache/cd", small)
    before = git_server.git(url, "ls-tree", "refs/modelcache/ab").splitlines()

    remote, absent = connect(url), ["ab/link", "ab/module", "ab/sub", "ab/huge", "cd/x"]
    assert remote.read([*absent, "ab/..", "UPPER/x"], [""]) == {"ab/good": b"small"}
    put(remote, dict.fromkeys(absent) | {"ab/new": b"new", "cd/new": b"new"})
    remote.compact()
    assert connect(url).read([], [""]) == {"ab/good": b"small", "ab/new": b"new", "cd/new": b"new"}
    assert [
        line for line in git_server.git(url, "ls-tree", "refs/modelcache/ab").splitlines() if "new" not in line
    ] == before


def test_one_read_is_limited_in_size(connect, url, monkeypatch):
    monkeypatch.setattr(clone, "MAX_READ_BYTES", 1000)
    files = entries(3, size=400)
    put(connect(url), files)
    assert "would send over" in failure(connect(url).read, files)


def test_a_remote_that_is_down_or_missing_says_so(connect, url):
    assert "create the repository" in failure(connect(url + "x").names)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unused.getsockname()[1]}/x.git"
        message = failure(connect(f"git+http://{WRITER}@{place}").names)
    assert f"cannot read the remote cache git+http://{place}: " in message and "connect" in message


@pytest.mark.parametrize(("fault", "value"), [("hang", True), ("rate", 5)])
def test_a_stalled_remote_costs_all_threads_one_wait(connect, git_server, url, env, impatient, fault, value):
    setattr(git_server, fault, value)
    remote, together = connect(url), threading.Barrier(4)

    def read(_):
        together.wait()
        return failure(remote.read, ["ab/x"])

    with ThreadPoolExecutor(4) as pool:
        assert all("no headway" in message for message in pool.map(read, range(4)))
    assert len(git_server.requests) == 1
    assert not processes_of(env)


def test_a_push_that_hangs_ends_and_the_remote_works_afterwards(connect, git_server, url, env, impatient):
    def hang(_):
        git_server.hang = True
        return b"1"

    remote = connect(url)
    assert "no headway" in failure(remote.update, {"ab/x": hang})
    assert not processes_of(env)
    git_server.hang = False
    put(remote, {"ab/x": b"2"})
    assert remote.read(["ab/x"]) == {"ab/x": b"2"}


def test_a_long_transfer_is_not_cut_off(connect, git_server, url, impatient):
    git_server.rate, files = 400_000, {"ab/large": random.randbytes(2_000_000)}
    put(connect(url), files)
    assert connect(url).read(files) == files


def test_ssh_has_no_terminal_to_ask_at_and_is_ended_when_it_hangs(connect, env, tmp_path, impatient):
    url = "git+ssh://git@127.0.0.1/x.git"
    asks = script(tmp_path / "asks", "(: </dev/tty) 2>/dev/null || echo Host key verification failed. >&2; exit 255")
    assert "verification failed; check that ssh" in failure(connect(url, GIT_SSH_COMMAND=asks).names)
    hangs = script(tmp_path / "hangs", "trap '' TERM; sleep 600")
    assert "no headway" in failure(connect(url, GIT_SSH_COMMAND=hangs, GIT_SSH_VARIANT="ssh").names)
    wait_until(lambda: not processes_of(env), timeout=10)  # A killed process takes a moment to go.


def test_a_refused_push_names_the_cause(connect, git_server, url):
    put(connect(url), {"ab/x": b"1"})
    remote = connect(git_server.read_only(url))
    assert "not allowed to push; give the login the right to write" in failure(put, remote, {"ab/x": b"2"})
    assert remote.read(["ab/x"]) == {"ab/x": b"1"}
    script(git_server.path(url) / "hooks/pre-receive", r"printf 'Over \033[1mquota\n'; exit 1")
    assert "quota" in failure(put, connect(url), {"ab/x": b"2"})


def test_a_git_that_is_missing_or_too_old_is_named(connect, url, tmp_path):
    put(connect(url), {"ab/x": b"1"})
    assert "needs git" in failure(connect(url, PATH=str(tmp_path)).names)
    old = """case "$*" in *--stdin*) echo "error: unknown option \\`stdin'" >&2; exit 129; esac"""
    script(tmp_path / "git", f'{old}; exec {shutil.which("git")} "$@"')
    assert "git 2.29 or later" in failure(connect(url, PATH=str(tmp_path)).names)


def test_the_users_credentials_and_rewrites_apply(connect, git_server, url, tmp_path):
    bare = url.replace(f"{WRITER}@", "")
    assert "it asks for a login" in failure(connect(bare).names)
    (tmp_path / ".git-credentials").write_text(url.removeprefix("git+") + "\n")
    settings = f'[credential]\nhelper = store\n[url "{git_server.origin}/"]\ninsteadOf = {git_server.origin}/alias/\n'
    (tmp_path / ".gitconfig").write_text(settings)
    put(connect(bare.replace("/cache", "/alias/cache")), {"ab/x": b"1"})
    assert "login was refused" in failure(connect(url.replace(WRITER, "writer:wrong")).names)
    assert connect(bare).names() == ["ab/x"]  # The wrong login has not erased the stored one.


def test_the_users_ways_of_working_do_not_apply(connect, git_server, any_url, tmp_path):
    for hook in ("pre-push", "pre-receive", "reference-transaction"):
        script(tmp_path / "hooks" / hook, "exit 1")
    (tmp_path / ".gitconfig").write_text(
        f"[core]\nhooksPath = {tmp_path}/hooks\nautocrlf = true\n[init]\ntemplateDir = {tmp_path}\n"
        "[commit]\ngpgSign = true\n[push]\ngpgSign = true\npushOption = x\n[user]\nname = Private\n"
        "[safe]\nbareRepository = explicit\n[fetch]\nprune = true\npruneTags = true\n"
    )
    job = dict.fromkeys(("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"), str(tmp_path / "job"))
    job |= {"GIT_AUTHOR_NAME": "Private", "GIT_DEFAULT_HASH": "sha256"}
    if "ssh" in any_url:  # Its server runs as this user too.
        git_server.git(any_url, "config", "core.hooksPath", "hooks")
    for content in (b"a\r\n", b"b\r\n"):
        put(connect(any_url, **job), {"ab/x": content})
    assert connect(any_url, **job).read(["ab/x"]) == {"ab/x": b"b\r\n"}
    assert set(git_server.git(any_url, "log", "--all", "--format=%an%n%cn").split()) == {"modelcache"}
    assert not (tmp_path / "job").exists()


@pytest.mark.parametrize(
    ("written", "login"), [(WRITER, WRITER), (TOKEN_ONLY, f"{TOKEN_ONLY}:"), ("me:p%40ss'w%2Frd", "me:p@ss'w/rd")]
)
def test_a_login_is_in_no_argument_file_or_message(connect, git_server, url, env, tmp_path, written, login):
    git_server.logins = {login}
    script(tmp_path / "bin/git", f'echo "$@" >>{tmp_path}/arguments; exec {shutil.which("git")} "$@"')
    traces = dict.fromkeys(("GIT_TRACE", "GIT_TRACE_CURL", "GIT_TRACE2_EVENT"), str(tmp_path / "trace"))
    (tmp_path / ".gitconfig").write_text(
        f"[credential]\nhelper = store\n[trace2]\nnormalTarget = {tmp_path}/trace2\nconfigParams = *\n"
    )
    remote = connect(url.replace(WRITER, written), PATH=f"{tmp_path}/bin:{env['PATH']}", GIT_TRACE_REDACT="0", **traces)
    put(remote, {"ab/x": b"1"})
    assert remote.read(["ab/x"]) == {"ab/x": b"1"}
    seen = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"ls-remote" in seen

    script(git_server.path(url) / "hooks/pre-receive", f'echo "No entry for {login}"; exit 1')
    seen += (message := failure(put, remote, {"ab/x": b"2"})).encode()
    assert "No entry for" in message
    for secret in (written.encode(), login.strip(":").split(":")[-1].encode(), base64.b64encode(login.encode())):
        assert secret not in seen


def test_a_login_does_not_follow_a_redirect(connect, git_server, url, tmp_path):
    (tmp_path / ".gitconfig").write_text(f'[http "{git_server.origin}"]\nfollowRedirects = true\n')
    with GitServer() as other:
        git_server.redirect_to = other.origin
        assert "give the final URL" in failure(connect(url).names)
        assert not other.requests
