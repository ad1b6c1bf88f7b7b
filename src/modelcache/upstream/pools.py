"""The open connections to each server, direct or through the proxy that the environment names for it."""

import ssl
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3

from modelcache.base.errors import UsageError


class Pools:
    """Safe to share between threads. The CAs are loaded once, and only for https."""

    def __init__(self, env: Mapping[str, str], connections: int, make_tls: Callable[[], ssl.SSLContext]) -> None:
        self._env, self._connections, self._tls = env, connections, cache(make_tls)
        self._pools: dict[str, urllib3.PoolManager] = {}
        self._lock = threading.Lock()

    def for_origin(self, origin: str) -> urllib3.PoolManager:
        with self._lock:
            if origin not in self._pools:
                self._pools[origin] = self._open(origin)
            return self._pools[origin]

    def close(self) -> None:
        with self._lock:
            while self._pools:
                self._pools.popitem()[1].clear()

    def _open(self, origin: str) -> urllib3.PoolManager:
        options: dict[str, Any] = {"maxsize": self._connections}
        if origin.startswith("https:"):
            options["ssl_context"] = self._tls()
        if not (proxy := self._proxy_for(origin)):
            return urllib3.PoolManager(**options)
        if proxy.lower().startswith("socks"):
            return _through_socks(proxy, options)
        if proxy.lower().startswith("https:"):
            options |= {"proxy_ssl_context": self._tls(), "ssl_context": self._tls()}
        if (parts := urlsplit(proxy)).username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            options["proxy_headers"] = urllib3.make_headers(proxy_basic_auth=login)
        return urllib3.ProxyManager(proxy, **options)

    def _proxy_for(self, origin: str) -> str:
        if not (proxy := self._setting(f"{origin.partition(':')[0]}_proxy") or self._setting("all_proxy")):
            return ""
        if _is_exempt(origin, self._setting("no_proxy")):
            return ""
        return proxy if "://" in proxy else f"http://{proxy}"

    def _setting(self, name: str) -> str:
        return (self._env.get(name) or self._env.get(name.upper(), "")).strip()


def _is_exempt(origin: str, no_proxy: str) -> bool:
    """`no_proxy` lists hosts, domains and networks."""
    from ipaddress import ip_address, ip_network
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    parts = urlsplit(origin)
    for name in no_proxy.split(","):
        with suppress(ValueError):
            if ip_address(parts.hostname or "") in ip_network(name.strip(), strict=False):
                return True
    return bool(proxy_bypass_environment(parts.netloc, {"no": no_proxy}))


def _through_socks(proxy: str, options: dict[str, Any]) -> urllib3.PoolManager:
    if not find_spec("socks"):
        raise UsageError("a SOCKS proxy needs PySocks; run: pip install PySocks")
    from urllib3.contrib.socks import SOCKSProxyManager

    return SOCKSProxyManager(proxy, **options)
