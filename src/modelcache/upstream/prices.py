"""What tokens cost. Only `stats` and the estimate ask, so no run loads the table of list prices."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from modelcache.base.reply import Tariff
from modelcache.upstream.routes import configured_price

# Why a price is not known.
NO_EXTRA = "the prices extra is not installed"
OTHER_SERVER = "its base URL is not that of a known provider"
NOT_LISTED = "its provider's list has no price for it"
NOT_RECORDED = "an earlier release counted them, without their model"


class Price(NamedTuple):
    """In dollars for a million tokens, and for one call."""

    input: float
    output: float
    cached_input: float
    cache_write: float
    call: float = 0.0

    def of(self, input: float, output: float, cached: float = 0, cache_writes: float = 0, calls: float = 0) -> float:
        """The cached tokens and the cache writes are parts of the input."""
        reading = max(input - cached - cache_writes, 0) * self.input + cached * self.cached_input
        return (reading + cache_writes * self.cache_write + output * self.output) / 1e6 + calls * self.call


class Prices:
    def __init__(self, routes: Mapping[str, Any]) -> None:
        """`routes` is that table of config.toml."""
        self._routes = routes
        self._own, self._listed = cache(self._own_price), cache(_listed_model)
        self._rates: dict[tuple[int, int], Price | str] = {}

    def find(self, tariff: Tariff, version: str, size: int, at: float) -> Price | str:
        """The price for a call whose input was over `size`, at that time, or else why it is not known."""
        if price := self._own(tariff):
            return price
        if isinstance(model := self._listed(tariff, version), str):
            return model
        listed = model.get_prices(datetime.fromtimestamp(at, UTC))
        if (name := (id(listed), size)) not in self._rates:
            self._rates[name] = _rates(listed, size, is_free=model.id.endswith(":free"))
        return self._rates[name]

    def _own_price(self, tariff: Tariff) -> Price | None:
        """The route's price at the time, or else the one that it has been given since."""
        try:
            numbers = [*map(float, (tariff.price or configured_price(tariff, self._routes)).split())]
        except ValueError:  # Anyone may have written to a shared journal.
            return None
        return Price(*numbers) if len(numbers) == 4 and all(0 <= each < math.inf for each in numbers) else None


def _listed_model(tariff: Tariff, version: str) -> Any:
    """The provider goes by the URL alone: another server may charge anything for a model of the same name."""
    if not tariff.route:
        return NOT_RECORDED
    if not find_spec("genai_prices"):
        return NO_EXTRA
    from genai_prices.data_snapshot import get_snapshot

    table = get_snapshot()
    try:
        provider = table.find_provider(None, None, tariff.endpoint)
    except LookupError:
        return OTHER_SERVER
    asked = tariff.model.removeprefix("models/")
    # At Azure, a request names a deployment, which may be called anything.
    for name in filter(None, (version or asked,) if provider.id == "azure" else (asked, version)):
        if model := provider.find_model(name.lower(), all_providers=table.providers):
            return model
    return NOT_LISTED


def _rates(listed: Any, size: int, is_free: bool) -> Price | str:
    def rate(price: Any, otherwise: float = 0.0) -> float:
        if hasattr(price, "tiers"):
            price = next((tier.price for tier in reversed(price.tiers) if size >= tier.start), price.base)
        return otherwise if price is None else float(price)

    if listed.input_mtok is None and not is_free:
        return NOT_LISTED
    plain = rate(listed.input_mtok)
    cached = rate(listed.cache_read_mtok, plain), rate(listed.cache_write_mtok, plain)
    return Price(plain, rate(listed.output_mtok), *cached, rate(listed.requests_kcount) / 1000)
