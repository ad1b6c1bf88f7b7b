"""Proxies, private CAs and connections."""

import select
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from modelcache.upstream.budget import Budget
from modelcache.upstream.client import ModelClient
from modelcache.upstream.routes import resolve_route
from modelcache.upstream.transport import Transport, TransportError
from support.model_server import ModelServer, Response
from support.questions import requests_for

KEY = "key-" + "Zq81" * 6


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def ca_file(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return str(tmp_path / "ca.pem")


def tls_for(authority, host):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(host).configure_cert(context)
    return context


@pytest.fixture
def secure(project, authority):
    with ModelServer(tls_for(authority, "127.0.0.1")) as server:
        project.env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}
        yield server


class Tunnel(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.seen.append((self.path, str(self.headers)))
        with socket.create_connection(("127.0.0.1", int(self.path.partition(":")[2]))) as upstream:
            self.send_response(200)
            self.end_headers()
            other = {upstream: self.connection, self.connection: upstream}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def tunnel():
    with ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_private_ca_is_trusted_when_named(project, secure, ca_file, variable):
    assert project.run("--prompt", "hi", env={variable: ca_file}).stdout.strip() == "reply 1"


def test_an_unknown_ca_is_refused_with_the_remedy(project, secure):
    result = project.run("--prompt", "hi", exits=3)
    assert "REQUESTS_CA_BUNDLE" in result.stderr
    assert "retry" not in result.stderr
    assert secure.calls == 0


def test_a_certificate_for_another_host_is_refused(project, authority, ca_file):
    with ModelServer(tls_for(authority, "other.example")) as server:
        result = project.run("--prompt", "hi", env={"OPENAI_BASE_URL": server.url, "SSL_CERT_FILE": ca_file}, exits=3)
    assert "certificate" in result.stderr
    assert server.calls == 0


def test_a_missing_ca_file_is_a_usage_error(project, secure):
    assert "SSL_CERT_FILE" in project.run("--prompt", "hi", env={"SSL_CERT_FILE": "absent.pem"}, exits=2).stderr


def test_an_extra_ca_is_trusted_by_its_own_transport_only(secure, ca_file):
    secure.default = Response({})
    assert Transport({}, extra_ca_file=ca_file).request("GET", secure.url, headers={}, timeout=60).status == 200
    with pytest.raises(TransportError, match="not trusted"):
        Transport({}).request("GET", secure.url, headers={}, timeout=60)


def test_https_goes_through_the_proxy_which_sees_no_key(project, secure, ca_file, tunnel):
    env = {"HTTPS_PROXY": f"http://me:pw@127.0.0.1:{tunnel.server_port}", "REQUESTS_CA_BUNDLE": ca_file}
    project.run("--prompt", "hi", env=env)
    [(target, headers)] = tunnel.seen
    assert f"https://{target}" == secure.origin
    assert "Basic" in headers
    assert KEY not in headers
    assert "proxy-authorization" not in secure.requests[0].headers


def test_a_proxy_does_not_turn_off_certificate_checks(project, secure, tunnel):
    project.run("--prompt", "hi", env={"HTTPS_PROXY": f"http://127.0.0.1:{tunnel.server_port}"}, exits=3)
    assert (len(tunnel.seen), secure.calls) == (1, 0)


@pytest.mark.parametrize(
    ("no_proxy", "calls"),
    [
        *((no_proxy, (1, 0)) for no_proxy in (None, "10.0.0.0/8,127.0.0.1:1,27.0.0.1,::1")),
        *((no_proxy, (0, 1)) for no_proxy in ("other.example,127.0.0.1", "other.example, 127.0.0.0/8", "*")),
    ],
)
def test_http_goes_through_the_proxy_unless_exempt(project, model, no_proxy, calls):
    with ModelServer() as proxy:
        project.run("--prompt", "hi", env={"http_proxy": proxy.origin, "NO_PROXY": no_proxy})
    assert (proxy.calls, model.calls) == calls


def test_a_proxy_that_speaks_tls_is_checked_against_the_same_ca(project, model, secure, ca_file):
    env = {"OPENAI_BASE_URL": model.url, "HTTP_PROXY": secure.origin}
    project.run("--prompt", "hi", env=env, exits=3)
    project.run("--prompt", "hi", env={**env, "SSL_CERT_FILE": ca_file})
    assert (secure.calls, model.calls) == (1, 0)


def test_a_proxy_that_is_down_is_named_without_its_password(project):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        env = {"HTTP_PROXY": f"http://me:{KEY}@127.0.0.1:{reserved.getsockname()[1]}"}
        result = project.run("--prompt", "hi", "--retries", "0", env=env, exits=3)
    assert "through the proxy" in result.stderr
    assert KEY not in result.stderr


def asker(model, timeout, connections=1, before_request=lambda: None):
    env = {"OPENAI_BASE_URL": model.url}
    route, client = resolve_route("openai/m", {}, env), ModelClient(env, timeout, connections, print)
    return lambda prompt: client.complete(requests_for(route)(prompt), Budget(None, None, before_request), 0, id).value


def test_threads_share_connections_and_keep_their_own_replies(model):
    together = threading.Barrier(8, timeout=60)

    def echo(request):
        together.wait()
        return request.prompt

    model.default = echo
    prompts = [f"question {number}" for number in range(64)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(asker(model, timeout=60, connections=8), prompts)) == prompts
    assert len({request.client_port for request in model.requests}) == 8


def test_waiting_for_a_turn_does_not_use_up_the_deadline(model):
    assert asker(model, timeout=1.5, before_request=lambda: time.sleep(1.6))("hi") == "reply 1"
