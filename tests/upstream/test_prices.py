import time
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot
from hypothesis import given
from hypothesis import strategies as st

from modelcache.base.errors import UsageError
from modelcache.base.reply import Reply, Tariff
from modelcache.base.units import format_dollars
from modelcache.cache.ledger import tally
from modelcache.reports.stats import Stats
from modelcache.upstream import prices
from modelcache.upstream.prices import Prices
from modelcache.upstream.routes import resolve_route

# These are only compared with the table's patterns. Nothing is sent to them.
URLS = {
    "openai": "https://api.openai.com/v1/chat/completions",
    "anthropic": "https://api.anthropic.com/v1/messages",
    "google": "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
    "groq": "https://api.groq.com/openai/v1/chat/completions",
    "azure": "https://team.openai.azure.com/openai/v1/chat/completions",
    "openrouter": "https://openrouter.ai/api/v1/chat/completions",
}


def spent(*replies):
    return Stats(tally([], "", [("", "p", reply) for reply in replies]), Prices({})).total.spent


def reply(provider, model, read=1000, version=""):
    return Reply(None, version, read, 500, cached_tokens=300, tariff=Tariff("r", model, URLS.get(provider, provider)))


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "groq"])
def test_sums_agree_with_the_library_call_by_call_on_both_sides_of_each_tier(provider):
    sizes, compared = (1000, 100_000, 100_001, 128_001, 200_000, 200_001, 272_000, 272_001), 0
    for model in get_snapshot().find_provider(None, provider, None).models:
        if (cost := spent(*(reply(provider, model.id, size) for size in sizes))).dollars is not None:
            usages = (Usage(input_tokens=size, cache_read_tokens=300, output_tokens=500) for size in sizes)
            expected = sum(calc_price(usage, model.id, provider_id=provider).total_price for usage in usages)
            assert cost.dollars == pytest.approx(float(expected)), model.id
            compared += 1
    assert compared > 10


def test_the_shares_of_a_large_call_keep_its_tier():
    models = get_snapshot().find_provider(None, "openai", None).models
    tiered = next(each.id for each in models if hasattr(each.get_prices(datetime.now(UTC)).input_mtok, "tiers"))
    whole, small = reply("openai", tiered, 300_000), reply("openai", tiered, 150_000)
    assert spent(*whole.shares(7)).dollars == pytest.approx(spent(whole).dollars)
    assert spent(whole).dollars > 1.2 * spent(small, small).dollars


@given(st.lists(st.integers(0, 10**6), min_size=4, max_size=4), st.integers(1, 60))
def test_shares_lose_no_token(tokens, count):
    whole = Reply(None, "", sum(tokens[:3]), tokens[3], cached_tokens=tokens[0], cache_write_tokens=tokens[1])
    for name in ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens"):
        assert sum(getattr(share, name) for share in whole.shares(count)) == getattr(whole, name)


@pytest.mark.parametrize(
    ("provider", "model", "why"),
    [
        ("http://127.0.0.1:1/v1/chat/completions", "gpt-4o", prices.OTHER_SERVER),
        ("", "gpt-4o", prices.OTHER_SERVER),
        ("openai", "no-such-model", prices.NOT_LISTED),
    ],
)
def test_a_price_that_is_not_known(provider, model, why):
    cost = spent(reply(provider, model))
    assert (cost.dollars, cost.unpriced) == (None, {("r", why): 1500})


def test_without_the_extra_only_a_route_has_a_price(monkeypatch):
    monkeypatch.setattr(prices, "find_spec", lambda _: None)
    listed = reply("openai", "gpt-4o")
    cost = spent(listed, listed._replace(tariff=listed.tariff._replace(price="1 2 1 1")))
    assert (cost.dollars, cost.unpriced) == (0.002, {("r", prices.NO_EXTRA): 1500})


def test_an_azure_deployment_goes_by_the_model_that_answered():
    misnamed = spent(reply("azure", "gpt-4o", version="gpt-4o-mini-2024-07-18")).dollars
    assert misnamed == spent(reply("azure", "gpt-4o-mini")).dollars < spent(reply("azure", "gpt-4o")).dollars


def test_a_free_model_costs_nothing():
    models = get_snapshot().find_provider(None, "openrouter", None).models
    assert spent(reply("openrouter", next(each.id for each in models if each.id.endswith(":free")))).dollars == 0


def test_a_price_is_that_of_its_day():
    tariff, table = Tariff("r", "o3", URLS["openai"]), Prices({})
    before = datetime(2025, 5, 1, tzinfo=UTC).timestamp()
    assert table.find(tariff, "", 0, before).input > table.find(tariff, "", 0, time.time()).input


@pytest.mark.parametrize(
    "price",
    [2, {"input": 1}, {"input": -1, "output": 1}, {"input": "1", "output": 1}, {"input": 1, "output": 1, "x": 1}],
)
def test_a_bad_price_is_refused(price):
    with pytest.raises(UsageError, match=r"\[routes.r\] in config.toml: price"):
        resolve_route("r", {"r": {"model": "openai/m", "price": price}}, {})


def test_small_sums_do_not_read_as_nothing():
    assert [*map(format_dollars, (0, 0.00001234, 0.0996, 1234.5))] == ["$0.00", "$0.000012", "$0.10", "$1,234.50"]
