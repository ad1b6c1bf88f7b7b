"""Which CAs are trusted."""

import os
import ssl
from collections.abc import Mapping
from contextlib import suppress

from urllib3.util import create_urllib3_context

from modelcache.base.errors import UsageError

_OF_REQUESTS, _OF_OPENSSL = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"), ("SSL_CERT_FILE", "SSL_CERT_DIR")


def own_context(env: Mapping[str, str], extra_ca_file: str | None) -> ssl.SSLContext:
    context = create_urllib3_context()
    variable = next(filter(env.get, (*_OF_REQUESTS, *_OF_OPENSSL)), "")
    _trust(context, env[variable] if variable else _usual_bundle(), variable or "certifi")
    if extra_ca_file:
        _trust(context, extra_ca_file, "the server's CA file")
    return context


def sdk_context(env: Mapping[str, str]) -> ssl.SSLContext:
    """For calls on behalf of a program, which may use any HTTP library. Each library reads other variables."""
    context = create_urllib3_context()
    for variable in filter(env.get, _OF_OPENSSL):
        _trust(context, env[variable], variable)
    if not any(map(env.get, _OF_OPENSSL)):
        context.load_default_certs()
        _trust(context, _usual_bundle(), "certifi")
    for variable in filter(env.get, (*_OF_REQUESTS, "NODE_EXTRA_CA_CERTS")):
        with suppress(UsageError):  # Most programs never read it.
            _trust(context, env[variable], variable)
    return context


def _usual_bundle() -> str:
    import certifi  # Only https needs it.

    return certifi.where()


def _trust(context: ssl.SSLContext, path: str, source: str) -> None:
    is_folder = source == "SSL_CERT_DIR" or os.path.isdir(path)  # That variable may list several.
    try:
        context.load_verify_locations(**{"capath" if is_folder else "cafile": path})
    except OSError as error:
        raise UsageError(f"{source}: cannot load {path} ({error.strerror}); name a file of PEM certificates") from None
