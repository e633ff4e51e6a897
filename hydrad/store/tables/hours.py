"""The sums of the charges, by hour, session and product. They make a long report quick.

Triggers keep them, so they agree with `charges` whoever writes that, and nothing else may write
them. They are not copied from a damaged database: copying its charges makes them again.
"""

from hydrad.store.tables.charges import BASES, KINDS

_IS_SIDE_CALL = f"{{c}}.kind IN ({KINDS.index('estimate')}, {KINDS.index('correction')})"
_IS_GUESS = f"{{c}}.basis = {BASES.index('guess')}"
_TOKENS = "input", "cache_write", "cache_read", "output"
_ALL_TOKENS = " + ".join(f"{{c}}.{kind}" for kind in _TOKENS)

# What the charge `c` adds to each sum. This is `Totals.add` in SQL, and a test holds them together.
SHARES = {
    "responses": f"({{c}}.kind = {KINDS.index('response')})",
    **{kind: f"iif({_IS_SIDE_CALL}, 0, {{c}}.{kind})" for kind in _TOKENS},
    "unpriced": f"iif({_IS_GUESS} AND NOT {_IS_SIDE_CALL}, {_ALL_TOKENS}, 0)",
    "nanodollars": f"iif({_IS_GUESS} OR {_IS_SIDE_CALL}, 0, {{c}}.nanodollars)",
    "side_nanodollars": f"iif({_IS_SIDE_CALL}, {{c}}.nanodollars, 0)",
    "guessed_nanodollars": f"iif({_IS_GUESS} AND NOT {_IS_SIDE_CALL}, {{c}}.nanodollars, 0)",
}


def _add(charge: str, sign: str = "", source: str = "WHERE true") -> str:
    """Return the statement that adds a trigger's `new` or `old` charge, or those in `source`."""
    shares = ", ".join(sign + share.format(c=charge) for share in SHARES.values())
    sums = ", ".join(f"{name} = {name} + excluded.{name}" for name in SHARES)
    key = f"CAST({charge}.at AS INTEGER) / 3600, {charge}.spender, {charge}.product"
    return (
        f"INSERT INTO hours SELECT {key}, {charge}.at, {charge}.at, {shares} "
        f"{source} AND {charge}.product + {charge}.at IS NOT NULL "  # or else the row is damaged
        "ON CONFLICT (hour, spender, product) DO UPDATE SET "
        f"first = min(first, excluded.first), last = max(last, excluded.last), {sums};"
    )


# Only a damaged charge is ever deleted. Its figures are not those that were added, so its hour is
# summed again.
_OLD_HOUR = "CAST(old.at AS INTEGER) / 3600"
_SUM_AGAIN = f"DELETE FROM hours WHERE hour = {_OLD_HOUR} AND spender = old.spender; " + _add(
    "c",
    source=f"FROM charges AS c WHERE c.spender = old.spender AND c.at >= {_OLD_HOUR} * 3600 "
    f"AND c.at < ({_OLD_HOUR} + 1) * 3600",
)

# An `hour` counts from 1970 in UTC. The times of a row's charges are from `first` to `last`.
SCHEMA = [
    "CREATE TABLE hours (hour INTEGER, spender INTEGER, product INTEGER, first REAL, last REAL, "
    f"{', '.join(f'{name} INTEGER' for name in SHARES)}, "
    "PRIMARY KEY (hour, spender, product)) WITHOUT ROWID",
    f"CREATE TRIGGER charge_added AFTER INSERT ON charges BEGIN {_add('new')} END",
    "CREATE TRIGGER charge_changed AFTER UPDATE ON charges "
    f"BEGIN {_add('old', '-')} {_add('new')} END",
    f"CREATE TRIGGER charge_removed AFTER DELETE ON charges BEGIN {_SUM_AGAIN} END",
]
