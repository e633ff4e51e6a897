"""What a model call uses, and what that costs at a given price."""

from bisect import bisect_left

from msgspec import Struct

_DAY = 86_400


class Usage(Struct, frozen=True, gc=False, array_like=True):
    """The four kinds of token do not overlap. Reasoning is output."""

    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    cache_write_1h: int = 0  # the part of `cache_write` that is kept for an hour
    searches: int = 0

    @property
    def tokens(self) -> int:
        return self.input + self.cache_write + self.cache_read + self.output


class Product(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a response was bought as: all that its price depends on, besides its size and time.

    It is stored with each charge, so a new field needs a default.
    """

    model: str  # the one that the client asked for
    provider: str = ""  # in the client's spelling; empty if the client does not say
    tier: str = "standard"  # in the API's spelling: `fast` or `priority`, `flex`, `batch`, ...
    region: str = ""  # where inference had to stay, such as `us`
    # The model that the answer names, if that is another. It sets the price if `model` has none,
    # as when `model` is a gateway's alias.
    answered_by: str = ""
    # The reader knows that nothing is paid, as when its client lists the model as free. A free
    # name or a local provider, such as `ollama`, needs no such mark.
    is_free: bool = False


class Rates(Struct, frozen=True, gc=False, array_like=True):
    """Dollars a million tokens, and dollars a search."""

    input: float
    cache_write: float
    cache_read: float
    output: float
    cache_write_1h: float
    search: float = 0.0


class Tariff(Struct, frozen=True, gc=False, array_like=True):
    tiers: tuple[Rates, ...]
    # Each tier but the first applies to the whole of a call whose input is above its start.
    starts: tuple[int, ...] = ()
    since: float = 0.0
    hours: tuple[int, int] | None = None  # from and until, in seconds of the UTC day

    def applies(self, at: float) -> bool:
        if self.hours is None:
            return at >= self.since
        start, end = self.hours
        return at >= self.since and (at - start) % _DAY < ((end - start) % _DAY or _DAY)


class Price(Struct, frozen=True, gc=False, array_like=True):
    tariffs: tuple[Tariff, ...]  # the last that applies holds, or else the first
    is_guess: bool = False  # the model has no known price, and these are a similar one's rates
    is_own: bool = False  # the user gave it
    surcharge: float = 1.0  # on its tokens
    is_free: bool = False

    def of(self, usage: Usage, at: float) -> float:
        """Return what `usage` costs at the time `at`, in dollars."""
        tariff = self.tariffs[0]
        if len(self.tariffs) > 1:
            for tariff in reversed(self.tariffs):
                if tariff.applies(at):
                    break
        size = usage.input + usage.cache_write + usage.cache_read
        rates = tariff.tiers[bisect_left(tariff.starts, size)]
        return rates.search * usage.searches + self.surcharge * 1e-6 * (
            rates.input * usage.input
            + rates.cache_write * (usage.cache_write - usage.cache_write_1h)
            + rates.cache_write_1h * usage.cache_write_1h
            + rates.cache_read * usage.cache_read
            + rates.output * usage.output
        )


FREE = Price((Tariff((Rates(0, 0, 0, 0, 0),)),), is_free=True)
