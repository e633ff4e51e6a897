"""The price list: what each provider asks for each model."""

from collections.abc import Mapping

from msgspec import Raw, Struct
from msgspec.json import decode

from hydrad.prices.names import releases, without_short_date
from hydrad.spend.rates import Tariff

STANDARD = "standard"
GLOBAL = "global:"  # starts the names of Bedrock's ids that are tied to no region


class Listing(Struct, frozen=True, gc=False, array_like=True):
    """One model at one provider."""

    prices: dict[str, tuple[Tariff, ...]]  # by tier; empty if it is not sold by the token
    window: int | None = None
    is_free: bool = False
    is_retired: bool = False


class Section(Struct, frozen=True, gc=False, array_like=True):
    """One provider's models. Each name is a plain name, with the index of its listing."""

    listings: list[Raw] = []  # few of them are ever decoded
    ids: list[str] = []  # the main name of each listing
    names: dict[str, int] = {}
    undated: dict[str, int] = {}  # names whose every short-dated release has the same listing

    def find(self, name: str) -> Listing | None:
        """Return the listing of exactly this model, whichever of its releases `name` is."""
        for release in releases(name):
            if release in self.names:
                return self.listing(self.names[release])
        index = self.undated.get(without_short_date(name))
        return None if index is None else self.listing(index)

    def listing(self, index: int) -> Listing:
        return decode(self.listings[index], type=Listing)


class PriceList:
    """The sections stay encoded between look-ups: decoded, they take ten times the memory."""

    def __init__(self, sections: Mapping[str, Raw]) -> None:
        self.sellers = sections.keys()
        self._sections = sections

    def section(self, seller: str) -> Section:
        encoded = self._sections.get(seller)
        return decode(encoded, type=Section) if encoded else Section()
