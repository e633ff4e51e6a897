"""The sum of one session's charges."""

from msgspec import Struct
from msgspec.structs import replace

from hydrad.protocol.bounds import LARGEST
from hydrad.protocol.records import SpendRecord
from hydrad.spend.charges import NANODOLLARS, Charge, revised
from hydrad.spend.pricing import Basis
from hydrad.spend.rates import Product, Usage
from hydrad.system.structs import fast_assignment


@fast_assignment
class Totals(Struct, gc=False, array_like=True):
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    unpriced: int = 0  # the tokens that have no known price, and so no dollars here
    nanodollars: int = 0  # for responses
    side_nanodollars: int = 0  # for side calls: the estimates and their corrections
    correction_nanodollars: int = 0  # the corrections alone
    corrected_at: float = 0.0  # the time of the latest one

    @property
    def tokens(self) -> int:
        return self.input + self.cache_write + self.cache_read + self.output

    def record(self) -> SpendRecord:
        record: SpendRecord = {
            "input": self.input,
            "cache_write": self.cache_write,
            "cache_read": self.cache_read,
            "output": self.output,
            "tokens": self.input + self.cache_write + self.cache_read + self.output,
            "usd": self.nanodollars / NANODOLLARS,
            "unpriced": self.unpriced,
            "side_usd": self.side_nanodollars / NANODOLLARS if self.side_nanodollars > 0 else 0.0,
        }
        if record["tokens"] > LARGEST:  # only made-up counts get here, and JSON could not say them
            for field in "input", "cache_write", "cache_read", "output", "tokens", "unpriced":
                record[field] = min(record[field], LARGEST)
        return record

    @classmethod
    def from_record(cls, record: SpendRecord) -> "Totals":
        return cls(
            record["input"],
            record["cache_write"],
            record["cache_read"],
            record["output"],
            record["unpriced"],
            round(record["usd"] * NANODOLLARS),
            round(record["side_usd"] * NANODOLLARS),
        )

    def add(self, charge: Charge, times: int = 1) -> None:
        """Add a charge to the sum. With `times` as -1, take it out again."""
        nanodollars = times * charge.nanodollars
        if charge.kind == "estimate":
            self.side_nanodollars += nanodollars
        elif charge.kind == "correction":
            self.side_nanodollars += nanodollars
            self.correction_nanodollars += nanodollars
            self.corrected_at = max(self.corrected_at, charge.at)
        else:
            usage = charge.usage
            self.input += times * usage.input
            self.cache_write += times * usage.cache_write
            self.cache_read += times * usage.cache_read
            self.output += times * usage.output
            if charge.basis == "guess":
                self.unpriced += times * usage.tokens
            else:
                self.nanodollars += nanodollars

    def swap(self, old: Charge | None, new: Charge) -> None:
        """Put a charge in the place of its earlier form, if it has one."""
        if old:
            self.add(old, -1)
        self.add(new)

    def missing_from(self, larger: "Totals", session: str, at: float) -> list[Charge]:
        """Return charges that would bring this sum up to a larger one."""
        kinds = "input", "cache_write", "cache_read", "output"
        missing = [max(getattr(larger, kind) - getattr(self, kind), 0) for kind in kinds]
        nanodollars = max(larger.nanodollars - self.nanodollars, 0)
        # A sum does not say which kinds of token were unpriced, so they are taken in order.
        unpriced, left = [], max(larger.unpriced - self.unpriced, 0)
        for tokens in missing:
            unpriced.append(min(tokens, left))
            left -= unpriced[-1]
        priced = [tokens - without for tokens, without in zip(missing, unpriced, strict=True)]
        parts: list[tuple[Basis, Usage, int]] = [
            ("client", Usage(*priced), nanodollars),
            ("guess", Usage(*unpriced), 0),
        ]
        key = f"carried {session} {at} {self.tokens} {self.nanodollars}"
        return [
            Charge(f"{key} {basis}", at, session, "carried", Product(""), usage, None, cost, basis)
            for basis, usage, cost in parts
            if usage.tokens or cost
        ]

    def to_record_for(self, read: Charge, recorded: Charge | None) -> Charge | None:
        """Return what to record for a charge that was read, or None if it is no news.

        `recorded` is the charge that has its key already. A correction is read as the sum of all
        the session's corrections so far, and recorded as what that sum has gained.
        """
        if read.kind != "correction":
            return read if recorded is None else revised(recorded, read)
        gain = read.nanodollars - self.correction_nanodollars
        is_copy = recorded is not None and recorded.session != read.session
        if not gain or is_copy or read.at < self.corrected_at:
            return None
        return replace(read, nanodollars=gain + (recorded.nanodollars if recorded else 0))
