"""Requests to a gate, which tell its own refusals from an outage."""

from collections.abc import Mapping

from modelcache import jsontext
from modelcache.errors import CallError, UsageError
from modelcache.gate.protocol import Fields
from modelcache.providers.endpoint import add_path, checked_header_value, split_base_url
from modelcache.transport import DeadlineError, Transport, TransportError

# How long a gate may take over what needs no model.
SHORT_TIMEOUT = 5.0


class OutageError(CallError):
    """The gate did not answer."""


class SlowGateError(OutageError):
    """It took the request, and may still be working on it."""


class Connection:
    def __init__(self, env: Mapping[str, str], connections: int) -> None:
        self.url, login, secret_query = split_base_url(env["GATE_URL"].strip(), "GATE_URL")
        if login or secret_query:
            raise UsageError("GATE_URL must not hold credentials; put the token in GATE_TOKEN")
        self._headers = {"content-type": "application/json"}
        if token := env.get("GATE_TOKEN", "").strip():
            self._headers["authorization"] = f"Bearer {checked_header_value(token, 'GATE_TOKEN')}"
        if self.url.startswith("http:"):  # Without TLS, a proxy could read the token.
            env = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
        self._transport = Transport(env, connections=connections)

    def post(self, path: str, body: bytes, timeout: float) -> tuple[int, Fields]:
        """The status and JSON of a reply that the gate itself gave."""
        return self._exchange("POST", path, body, timeout)

    def is_up(self) -> bool:
        try:
            return self._exchange("GET", "/health", None, SHORT_TIMEOUT)[0] == 200
        except (CallError, UsageError):
            return False

    def _exchange(self, method: str, path: str, body: bytes | None, timeout: float) -> tuple[int, Fields]:
        url = add_path(self.url, path)
        try:
            status, _, data = self._transport.request(method, url, headers=self._headers, data=body, timeout=timeout)
        except DeadlineError:
            raise SlowGateError(f"no reply within {timeout:.0f}s") from None
        except TransportError as error:
            raise (OutageError(str(error)) if error.retryable else error) from None
        try:
            fields = jsontext.STRICT_DECODER.decode(data.decode())
        except (ValueError, RecursionError):
            fields = None
        if isinstance(fields, dict) and (status == 200 or {"error", "exit_code"} <= fields.keys()) and status != 500:
            return status, fields
        if status >= 500 or status in (408, 429):  # A proxy speaks for it.
            raise OutageError(f"HTTP {status}")
        raise self.not_a_gate(f"HTTP {status}")

    def not_a_gate(self, evidence: str) -> UsageError:
        return UsageError(f"{self.url} does not answer as a gate does ({evidence}); check GATE_URL and GATE_TOKEN")
