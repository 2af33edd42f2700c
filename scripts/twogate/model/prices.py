"""What a run cost: as it was reported, or from its tokens and its models' prices."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from twogate.model.runs import Run, Usage

_MILLION = 1e6
_CACHE_READ, _CACHE_WRITE, _CACHE_WRITE_1H = 0.1, 1.25, 2  # times the price of input
_LISTED_AS = "input", "output", "cache_read", "cache_write", "cache_write_1h"


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens. `model` is a glob."""

    model: str
    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None

    def of(self, usage: Usage) -> float:
        """The price of these tokens, in US dollars."""
        total = usage.input_tokens * self.input + usage.output_tokens * self.output
        if usage.cache_reads or usage.cache_writes:
            read = _CACHE_READ * self.input if self.cache_read is None else self.cache_read
            write = _CACHE_WRITE * self.input if self.cache_write is None else self.cache_write
            write_1h = self.cache_write_1h or write * _CACHE_WRITE_1H / _CACHE_WRITE
            total += usage.cache_reads * read + usage.cache_writes * write
            total += min(usage.cache_writes_1h, usage.cache_writes) * (write_1h - write)
        return total / _MILLION


Prices = tuple[Price, ...]  # a person's own rows, which come before the list prices


def calls_of(run: Run) -> Sequence[Usage]:
    """The run's calls to models. A run that gives only totals has one that stands for them all."""
    if run.usage or (run.tokens is None and run.cost_usd is None):
        return run.usage
    written = min(run.cache_write_tokens or 0, run.cached_tokens or 0)
    counts = run.input_tokens or 0, run.output_tokens or 0, (run.cached_tokens or 0) - written
    return [Usage(*counts, written, run.cost_usd, run.model, run.cache_write_1h_tokens or 0, True)]


def cost_of(run: Run, prices: Prices) -> float | None:
    """In US dollars. None if it was not reported, and the tokens or their price are not known."""
    if run.cost_usd is not None:
        return run.cost_usd
    costs = [_cost_of_call(call, prices) for call in calls_of(run)]
    return sum(filter(None, costs), 0.0) if costs and None not in costs else None


def _cost_of_call(call: Usage, prices: Prices) -> float | None:
    prompt = call.input_tokens + call.cache_reads + call.cache_writes
    if call.cost_usd is not None or not (prompt or call.output_tokens):
        return call.cost_usd or 0.0
    size = 0 if call.is_total else prompt
    fitting = (price for above, price in _tiers(call.model, prices) if size > above or not above)
    return price.of(call) if (price := next(fitting, None)) else None


@lru_cache(maxsize=256)
def _tiers(model: str, prices: Prices) -> list[tuple[int, Price]]:
    """The model's prices, each with the size of prompt above which it applies, the largest first.
    Empty if it has none."""
    if own := next((p for p in prices if fnmatchcase(model.lower(), p.model.lower())), None):
        return [(0, own)]
    if not model or not (listed := _list_price(model)):
        return []
    rates = [getattr(listed, f"{name}_mtok") for name in _LISTED_AS]
    rates[2:4] = (rates[0] if rate is None else rate for rate in rates[2:4])  # priced as input
    rates[4] = rates[4] or rates[3]
    sizes = {0, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))}
    return [
        (size, Price(model, *(_rate_above(size, rate) for rate in rates)))
        for size in sorted(sizes, reverse=True)
    ]


def _rate_above(size: int, rate: Any) -> float:
    passed = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= size]
    return float(passed[-1] if passed else getattr(rate, "base", rate) or 0)


def _list_price(model: str) -> Any:
    """Today's price in the list that genai-prices ships, or None. Nothing is fetched.

    Old runs are priced at it too, as the agents' own tools do, so a new price is not a rise.
    """
    from genai_prices import Usage as NoTokens  # takes longer to import than a check does to run
    from genai_prices import calc_price

    name = model.partition("[")[0]  # as in claude-opus-5-6[1m]
    gateways = (name, None), (name, "aws"), (name, "openrouter"), (name.rpartition("/")[2], None)
    for reference, provider in gateways:
        with suppress(LookupError):
            return calc_price(NoTokens(), reference, provider_id=provider).model_price
    return None


class Spend(NamedTuple):
    """Totals over some runs. Each is None if no run gives it."""

    runs: int
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    failed_cost_usd: float | None  # on runs that failed, or were cancelled by no person's choice
    unpriced_runs: int  # those that `cost_usd` leaves out

    @property
    def tokens(self) -> int:
        return sum(filter(None, (self.input_tokens, self.cached_tokens, self.output_tokens)))


def spend_of(runs: Sequence[Run], prices: Prices) -> Spend:
    def tokens(counts: Iterable[int | None]) -> int | None:
        known = [count for count in counts if count is not None]
        return sum(known) if known else None

    costs = [(run, cost) for run in runs if (cost := cost_of(run, prices)) is not None]
    wasted = (
        c for run, c in costs if run.status in ("failed", "cancelled") and not run.interrupted
    )
    return Spend(
        len(runs),
        tokens(run.input_tokens for run in runs),
        tokens(run.cached_tokens for run in runs),
        tokens(run.output_tokens for run in runs),
        round(sum(cost for _, cost in costs), 6) if costs else None,
        round(sum(wasted), 6) if costs else None,
        len(runs) - len(costs),
    )


def dollars(amount: float) -> str:
    """As in $1,204, $3.40 and $0.0042."""
    if 0 < amount < 0.095:
        return f"${amount:.2g}" if amount >= 0.0001 else "under $0.0001"
    return f"${amount:,.0f}" if amount >= 100 else f"${amount:.2f}"
