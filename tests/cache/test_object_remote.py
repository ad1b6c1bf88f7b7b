"""The remote in object storage, against a real S3 server."""

import hashlib
import os
import re
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from modelcache.base.errors import StoreError
from modelcache.cache.remotes import MAX_FILE_BYTES, objects, open_remote, parse_address, transfers
from support.gate import wait_until
from support.s3_server import free_ports, one_s3_server, s3_env

pytestmark = one_s3_server

PRELUDE = """
import os, sys
from modelcache.cache.remotes import open_remote, parse_address
connect = lambda: open_remote(parse_address(sys.argv[1], "test"), os.environ)
"""


@pytest.fixture(autouse=True)
def no_real_account(monkeypatch):
    """obstore reads the process's variables too."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "AZURE_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def url(s3):
    return f"{s3.new_bucket()}/cache"


@pytest.fixture
def relay(s3):
    with s3.relay() as relay:
        yield relay


@pytest.fixture
def remote(url, relay):
    with closing(connect(url, relay.env)) as remote:
        yield remote


@pytest.fixture
def impatient(monkeypatch, s3, url):
    s3.store(url).put("ab/old", b"old")  # A bucket's first write is slow.
    monkeypatch.setattr(transfers, "_WAIT", 2)


def connect(url, env):
    return open_remote(parse_address(url, "test"), env)


def write(remote, files):
    remote.update({name: lambda _, content=content: content for name, content in files.items()})


def append(line):
    return lambda old: (old or b"") + line


def entry_name(number, ending="json"):
    key = hashlib.sha256(b"%d" % number).hexdigest()
    return f"{key[:2]}/{key}.{ending}"


def response(status, code):
    body = f"<Error><Code>{code}</Code><Message>secret-of-writer\x1b[31m\n</Message></Error>"
    return f"HTTP/1.1 {status} No\r\nContent-Length: {len(body)}\r\n\r\n{body}"


def is_conditional(head):
    return re.search(r"(?im)^if-(none-)?match:", head)


def failure(action):
    with pytest.raises(StoreError) as caught:
        action()
    message = str(caught.value)
    assert message.isprintable()
    assert re.search(r"the remote (s3|gs|az)://", message)
    assert not re.search("secret-of|id-of|127.0.0.1", message)
    return message


def start(script, url, env, *args):
    command = [sys.executable, "-c", PRELUDE + script, url, *args]
    return subprocess.Popen(command, env=env, text=True, stdin=-1, stdout=-1, stderr=-1)


def output(process):
    out, err = process.communicate()
    assert (process.returncode, err) == (0, "")
    return out.strip()


def test_files_are_made_changed_and_removed(remote):
    write(remote, {"ab/one": b"1", "ab/two": b"2", "ab/empty": b""})
    remote.update({"ab/one": append(b"+"), "ab/two": lambda _: None, "ab/never": lambda _: None})
    remote.compact()
    assert remote.read(["ab/one", "ab/two", "ab/empty", "ab/never"]) == {"ab/one": b"1+", "ab/empty": b""}
    assert remote.read([]) == {}


def test_a_change_that_changes_nothing_writes_nothing(remote, relay):
    write(remote, {"ab/one": b"1"})
    write(remote, {"ab/one": b"1"})
    assert [request.split()[0] for request in relay.requests] == ["GET", "PUT", "GET"]


def test_any_start_of_a_name_is_a_prefix(remote):
    names = ["ab/ab1", "ab/ab11z", "ab/ab12", "ab/ab12.json", "ab/ab13", "abc/0", "journal0/a", "journalf/b"]
    write(remote, {name: name.encode() for name in names})
    for prefix in ("", "a", "ab", "ab/", "ab/a", "ab/ab12", "ab/ab12.", "abc/0", "journal", "journal0", "zz/", "../"):
        expected = [name for name in names if name.startswith(prefix)]
        assert remote.names(prefix) == expected
        assert remote.read(["abc/0"], [prefix]) == {name: name.encode() for name in [*expected, "abc/0"]}


@pytest.mark.parametrize("path", ["cache", "team/my%20cache+1"])
def test_only_well_named_files_under_the_path_are_touched(s3, path):
    bucket, folder = s3.new_bucket(), path.replace("%20", " ")
    odd = ["top", "AB/upper", "ab/.hidden", "ab/deep/er", "ab/with space"]
    others = [f"{folder}2/ab/one", "ab/one", *(f"{folder}/{name}" for name in odd)]
    for name in others:
        s3.store(bucket).put(name, b"theirs")
    remote = connect(f"{bucket}/{path}", s3.env)
    asked = [*odd, "ab/one", "../ab/one"]
    write(remote, dict.fromkeys(asked, b"mine"))
    assert remote.names() == ["ab/one"]
    assert remote.read(asked, [""]) == {"ab/one": b"mine"}
    write(remote, dict.fromkeys(asked))
    assert {file["path"]: file["size"] for file in s3.store(bucket).list().collect()} == dict.fromkeys(others, 6)


def test_an_oversized_file_is_absent_and_left_alone(s3, url, remote, relay):
    s3.store(url).put("ab/huge", bytes(MAX_FILE_BYTES + 1))
    relay.rate = 1_000_000
    assert remote.read(["ab/huge"], ["ab/"]) == {}
    assert remote.names() == []
    write(remote, {"ab/huge": b"small"})
    assert s3.store(url).head("ab/huge")["size"] == MAX_FILE_BYTES + 1
    assert relay.bytes_returned < MAX_FILE_BYTES / 2


def test_a_large_batch_lists_in_place_of_asking_for_absent_names(s3, url, remote, relay):
    files = {f"a{number % 4}/{number}": b"%d" % number for number in range(100)}
    write(connect(url, s3.env), files)
    assert remote.read([f"a{number % 4}/{number}" for number in range(2000)]) == files
    assert len(relay.requests) == 100 + 4


def test_full_folders_are_not_listed_but_a_long_listing_is_whole(s3, url, remote, relay):
    files = {f"ab/{number:04}": b"x" for number in range(1100)}
    write(connect(url, s3.env), files)
    asked = [*list(files)[-20:], *(f"c{number % 100}/{number}" for number in range(1000))]
    assert remote.read(asked).keys() == set(asked[:20])
    assert sum("list-type" in request for request in relay.requests) == 1
    assert remote.names("ab/") == list(files)


def test_a_name_that_obstore_cannot_list_spoils_no_read_by_name(remote, relay):
    write(remote, {"ab/1": b"1"})
    body = (
        "<ListBucketResult><Contents><Key>cache/ab//x</Key><Size>1</Size>"
        "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>"
    )
    listing = f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    relay.rewrite = lambda head: listing if "list-type" in head else head
    assert remote.read([f"ab/{number}" for number in range(1000)]) == {"ab/1": b"1"}
    assert "remove that file" in failure(lambda: remote.names("ab/"))


def test_fifty_processes_lose_nothing(s3, url):
    script = """
remote, me = connect(), sys.argv[2].encode()
print(flush=True)
sys.stdin.read()
remote.update({"ab/shared": lambda old: b" ".join({*(old or b"").split(), me}), f"cd/{sys.argv[2]}": lambda _: me})
"""
    writers = [start(script, url, s3.env, str(number)) for number in range(50)]
    for writer in writers:
        writer.stdout.readline()
    with ThreadPoolExecutor(50) as pool:
        list(pool.map(output, writers))
    found = connect(url, s3.env).read([], [""])
    assert sorted(map(int, found.pop("ab/shared").split())) == list(range(50))
    assert found == {f"cd/{number}": b"%d" % number for number in range(50)}


@pytest.mark.parametrize(("before", "between"), [(None, b"theirs "), (b"old ", b"theirs "), (b"old ", None)])
def test_a_write_between_the_read_and_the_write_is_kept(s3, url, remote, before, between):
    write(remote, {"ab/one": before})
    seen = []

    def change(old):
        if not seen:
            s3.store(url).put("ab/one", between) if between else s3.store(url).delete("ab/one")
        seen.append(old)
        return (old or b"") + b"mine"

    remote.update({"ab/one": change})
    assert seen == [before, between]
    assert remote.read(["ab/one"]) == {"ab/one": (between or b"") + b"mine"}


def test_a_file_that_is_renewed_after_it_was_read_is_not_removed(s3, url, remote):
    write(remote, {"ab/one": b"old"})

    def remove_if_old(content):
        s3.store(url).put("ab/one", b"new")
        return None if content == b"old" else content

    remote.update({"ab/one": remove_if_old})
    assert remote.read(["ab/one"]) == {"ab/one": b"new"}


def test_a_file_that_is_renewed_just_before_its_deletion_is_kept(s3, url, remote, relay):
    write(remote, {"ab/one": b"old"})
    seen, renewals = [], []
    with s3.relay() as other, closing(connect(url, other.env)) as job, ThreadPoolExecutor() as pool:

        def hold_the_deletion(head):
            if head.startswith("DELETE"):
                seen.append(job.read(["ab/one"]))
                renewals.append(pool.submit(job.update, {"ab/one": append(b"new")}))
                wait_until(lambda: len(other.requests) >= 3)
            return head

        relay.rewrite = hold_the_deletion
        write(remote, {"ab/one": None})
        renewals[0].result()
    assert (seen, remote.read(["ab/one"])) == ([{}], {"ab/one": b"new"})


@pytest.mark.parametrize("content", [b"new", None])
def test_a_removal_that_broke_off_holds_nobody_up_for_long(remote, relay, monkeypatch, content):
    write(remote, {"ab/one": b"old"})
    relay.rewrite = lambda head: response(403, "AccessDenied") if head.startswith("DELETE") else head
    failure(lambda: write(remote, {"ab/one": None}))
    relay.rewrite = lambda head: head
    monkeypatch.setattr(objects, "_REMOVAL_SECONDS", 0)
    write(remote, {"ab/one": content})
    assert (remote.names(), remote.read(["ab/one"]).get("ab/one")) == (["ab/one"] * bool(content), content)


@pytest.mark.parametrize("answer", [(409, "ConditionalRequestConflict"), (500, "InternalError"), (503, "SlowDown")])
def test_a_passing_error_is_retried_with_the_condition(remote, relay, answer):
    answers, puts = [response(*answer)] * 2, []

    def rewrite(head):
        if head.startswith("PUT"):
            puts.append(head)
            return answers.pop() if answers else head
        return head

    relay.rewrite = rewrite
    write(remote, {"ab/one": b"1"})
    assert remote.read(["ab/one"]) == {"ab/one": b"1"}
    assert len(puts) == 3
    assert all(map(is_conditional, puts))


@pytest.mark.parametrize("answer", [(501, "NotImplemented"), (400, "InvalidArgument"), (412, "PreconditionFailed")])
def test_a_server_that_refuses_conditions_is_written_without(remote, relay, answer):
    relay.rewrite = lambda head: response(*answer) if is_conditional(head) else head
    remote.update({"ab/one": append(b"1")})
    relay.requests.clear()
    remote.update({"ab/one": append(b"2")})
    assert len(relay.requests) == 2
    assert remote.read(["ab/one"]) == {"ab/one": b"12"}


def test_a_write_that_is_kept_waiting_is_tried_again(remote, relay):
    stalls = ["HTTP/"]  # The start of an answer, and no more.
    relay.rewrite = lambda head: stalls.pop() if stalls and head.startswith("PUT") else head
    write(remote, {"ab/one": b"1"})
    assert [request.split()[0] for request in relay.requests] == ["GET", "PUT", "GET", "PUT"]
    assert remote.read(["ab/one"]) == {"ab/one": b"1"}


def test_what_a_change_raises_comes_through(remote):
    with pytest.raises(ZeroDivisionError):
        remote.update({"ab/one": lambda _: 1 / 0})


def test_a_read_only_account_reads(s3, url, remote):
    write(remote, {"ab/one": b"1"})
    reader = connect(url, s3.read_only_env)
    assert reader.read(["ab/two"], ["ab"]) == {"ab/one": b"1"}
    for content in (b"2", None):
        assert "cannot write to" in (message := failure(lambda content=content: write(reader, {"ab/one": content})))
        assert "access is denied" in message


def test_each_fault_is_named_and_nothing_is_printed(s3, url, capfd):
    [closed] = free_ports(1)
    keyless = {"AWS_ENDPOINT_URL": s3.env["AWS_ENDPOINT_URL"]}
    actions = [
        lambda remote: remote.read([entry_name(number) for number in range(300)]),
        lambda remote: remote.names(),
        lambda remote: write(remote, {"ab/one": b"1"}),
    ]
    for address, env, cause in [
        ("s3://absent/cache", s3.env, "no such bucket"),
        (url, s3_env(closed), "connection failed"),
        (url, s3.env | {"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch); check AWS_ACCESS_KEY_ID"),
        (url, keyless | {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://127.0.0.1:{closed}"}, "no credentials"),
    ]:
        for action in actions:
            with closing(connect(address, env)) as remote:
                assert cause in failure(partial(action, remote))
    assert "allowed to list" in failure(connect(url, s3_env(s3.port, "unlisting")).names)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (403, "AccessDenied", "allowed to list"),
        (404, "", "HTTP 404; check the endpoint"),
        (301, "PermanentRedirect", "set AWS_REGION"),
        (503, "SlowDown", "HTTP 503 SlowDown"),
    ],
)
def test_no_other_answer_passes_for_an_absent_file(remote, relay, status, code, cause):
    relay.rewrite = lambda _: response(status, code)
    assert cause in failure(lambda: remote.read(["ab/one"]))


def test_a_hanging_server_is_given_up_on(remote, relay, impatient):
    relay.hangs = True
    assert "no headway" in failure(lambda: remote.read([entry_name(number) for number in range(500)]))
    assert len(relay.requests) <= 128


def test_a_process_ends_while_its_requests_hang(url, relay):
    script = """
from modelcache.cache.remotes import transfers
transfers._WAIT = 0.5
try:
    connect().read([f"ab/{number}" for number in range(50)])
except Exception as error:
    print(error)
"""
    relay.hangs = True
    assert "no headway" in output(start(script, url, relay.env))


def test_a_trickle_is_cut_off_and_a_long_transfer_is_not(remote, relay, impatient):
    files = {"ab/large": os.urandom(3_000_000)}
    relay.rate = 1_000_000
    write(remote, files)
    assert remote.read(files) == files
    relay.rate = 10_000
    assert "no headway" in failure(lambda: remote.read(files))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_ENDPOINT_URL", "127.0.0.1:1"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:99999"),
        ("AWS_ENDPOINT_URL", "http://me:secret-of-me@127.0.0.1:1"),
        ("AWS_SESSION_TOKEN", "secret-of\nme"),
        ("AWS_REGION", "eu west"),
    ],
)
def test_a_bad_variable_is_named(name, value):
    assert name in failure(lambda: connect("s3://bucket", s3_env(1) | {name: value}))


def test_the_variables_reach_the_request(url, relay):
    heads = []
    relay.rewrite = lambda head: heads.append(head) or response(404, "NoSuchKey")
    env = s3_env(1) | {"AWS_ENDPOINT_URL_S3": relay.env["AWS_ENDPOINT_URL"] + "/", "AWS_REGION": ""}
    connect(url, env | {"AWS_DEFAULT_REGION": "eu-west-3", "AWS_SESSION_TOKEN": "token\n"}).read(["ab/one"])
    assert heads[0].startswith(f"GET /{url.removeprefix('s3://')}/ab/one ")
    assert "/eu-west-3/s3/" in heads[0]
    assert "x-amz-security-token: token\r\n" in heads[0]


def test_a_blank_variable_is_unset(url, relay):
    heads = []
    relay.rewrite = lambda head: heads.append(head) or head
    env = relay.env | dict.fromkeys(["AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3", "AWS_REGION"], "")
    assert output(start("print(connect().names(), 'AWS_REGION' in os.environ)", url, env)) == "[] True"
    assert "x-amz-security-token" not in heads[0]


def test_web_identity(url, s3, tmp_path):
    asked = []

    class TokenService(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.path + self.rfile.read(int(self.headers.get("content-length", 0))).decode())
            body = (
                "<R><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>id-of-reader</AccessKeyId>"
                "<SecretAccessKey>secret-of-reader</SecretAccessKey><SessionToken>session</SessionToken>"
                "<Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></R>"
            )
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    (tmp_path / "token").write_text("the-jobs-token")
    heads = []
    with HTTPServer(("127.0.0.1", 0), TokenService) as service, s3.relay() as relay:
        service.socket = context.wrap_socket(service.socket, server_side=True)
        threading.Thread(target=service.handle_request, daemon=True).start()
        relay.rewrite = lambda head: heads.append(head) or response(404, "NoSuchKey")
        env = {
            **dict.fromkeys(["AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT"], relay.env["AWS_ENDPOINT_URL"]),
            "AWS_ENDPOINT_URL_STS": f"https://127.0.0.1:{service.server_port}",
            "AWS_CA_BUNDLE": str(tmp_path / "ca.pem"),
            "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "token"),
            "AWS_ROLE_ARN": "the-role",
        }
        assert connect(url, env).read(["ab/one"]) == {}
    assert "RoleArn=the-role" in asked[0]
    assert "WebIdentityToken=the-jobs-token" in asked[0]
    assert "Credential=id-of-reader/" in heads[0]


def test_aws_profiles(s3, url, tmp_path):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text("[profile work]\nregion = eu-west-3\n[profile sso]\nsso_session = work\n")
    (tmp_path / ".aws/credentials").write_text(
        "[default]\naws_access_key_id = id-of-reader\naws_secret_access_key = secret-of-reader\n"
        "[work]\naws_access_key_id = id-of-writer\naws_secret_access_key = secret-of-writer\n"
    )
    endpoint = s3.env["AWS_ENDPOINT_URL"]
    env = {"HOME": str(tmp_path), "AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_SERVICE_ENDPOINT": endpoint}
    write(connect(url, env | {"AWS_PROFILE": "work"}), {"ab/one": b"1"})
    write(connect(url, env | s3.env | {"AWS_PROFILE": "sso"}), {"ab/two": b"2"})
    assert connect(url, env).names() == ["ab/one", "ab/two"]
    assert "denied" in failure(lambda: write(connect(url, env), {"ab/one": None}))
    assert "export-credentials" in failure(lambda: connect(url, env | {"AWS_PROFILE": "sso"}))


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    assert "needs the s3 extra" in failure(lambda: connect("s3://bucket", s3_env(1)))


def test_it_works_in_a_running_loop_and_at_exit(s3, url):
    script = """
import asyncio, atexit
remote = connect()
async def notebook():
    remote.update({"ab/loop": lambda _: b"1"})
asyncio.run(notebook())
atexit.register(lambda: print(remote.names()))
atexit.register(lambda: remote.update({"ab/exit": lambda _: b"1"}))
"""
    assert output(start(script, url, s3.env)) == "['ab/exit', 'ab/loop']"


def test_a_forked_process_is_told_of_failures_and_keeps_its_deadlines(url, relay):
    script = """
import warnings
warnings.filterwarnings("ignore", "This process .* is multi-threaded")  # Python 3.12 sees obstore's threads.
connect().names()
if os.fork():
    sys.exit(os.wait()[1])
remote = connect()
remote.update({"ab/one": lambda _: b"1"})
print(flush=True)
for line in sys.stdin:
    remote.deadlines.read = float(line)
    try:
        print(remote.read(["ab/one"]), flush=True)
    except Exception as error:
        print(error, flush=True)
remote.close()
"""
    process = start(script, url, relay.env)
    process.stdout.readline()

    def read(deadline="inf"):
        print(deadline, file=process.stdin, flush=True)
        return process.stdout.readline()

    relay.rewrite = lambda _: response(403, "AccessDenied")
    assert "access is denied" in read()
    relay.rewrite, relay.hangs = lambda head: head, True
    assert "cannot use the remote" in read(deadline=0)
    relay.hangs = False
    assert read() == "{'ab/one': b'1'}\n"
    assert output(process) == ""


def test_threads_together_stay_within_the_open_file_limit(url, relay):
    script = """
import resource
from concurrent.futures import ThreadPoolExecutor
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
remote, names = connect(), [f"ab/{number}" for number in range(100)]
remote.update(dict.fromkeys(names, lambda _: b"1"))
print(sum(map(len, ThreadPoolExecutor(8).map(remote.read, [names] * 8))))
"""
    relay.delay = 0.02
    assert output(start(script, url, relay.env)) == "800"
