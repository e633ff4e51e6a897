"""Making the stream and the buckets: as large as the server has room for, and on three servers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import anyio
from nats.js.api import StreamConfig, StreamInfo
from nats.js.errors import APIError

from hydrad.errors import ConfigError, HydradError
from hydrad.fleet import layout
from hydrad.fleet.link import Link, connect

MIB = 1 << 20
REPLICAS = 3
DIVISORS = 1, 2, 4, 8, 16, 32, 64  # of the full sizes, for a server that has less room
LONGEST_RETRY = 60.0

_NAME_IN_USE = 10058
_NOT_A_CLUSTER = 10074
_OVER_STREAM_LIMIT = 10122  # of the account
_TOO_FEW_SERVERS = 10005, 10023


class Store(NamedTuple):
    stream: str
    max_age: float
    full_size: int

    @classmethod
    def bucket(cls, name: str, max_age: float, full_size: int) -> "Store":
        return cls(layout.stream_of(name), max_age, full_size)

    @property
    def is_read_from_replicas(self) -> bool:
        """By `replica.last_known_status`."""
        return self.stream == layout.stream_of(layout.RECORDS)

    def is_as_made(self, config: StreamConfig) -> bool:
        """Other limits, or a description, show that an operator has taken it over."""
        sizes = [self.full_size // divisor for divisor in DIVISORS]
        same_limits = config.max_age == self.max_age and config.max_bytes in sizes
        return same_limits and not config.description


STORES = (  # the stream comes last: viewers wait for it
    Store.bucket(layout.RECORDS, layout.RECORDS_LAST, 256 * MIB),
    Store.bucket(layout.CURSORS, 365 * layout.DAY, 16 * MIB),
    Store(layout.EVENTS, 7 * layout.DAY, 512 * MIB),
)
FULL_SIZE = sum(store.full_size for store in STORES)
# Apart from the others, as the permissions of an older fleet do not cover it. It has no age limit.
SPEND = Store.bucket(layout.SPEND, 0, 128 * MIB)


async def create_missing(
    link: Link, say: Callable[[str], None], stores: Sequence[Store] = STORES
) -> None:
    """The server reserves each store's whole size, so all shrink together until they fit."""
    if all([await link.stream_info(store.stream) for store in stores]):
        return
    full_size = sum(store.full_size for store in stores)
    which = "the fleet's stores get" if stores is STORES else "the fleet's spend gets"
    for divisor in DIVISORS:
        try:
            for store in stores:
                await _create_or_resize(link, store, store.full_size // divisor)
        except APIError as error:
            if _is_out_of_room(error):
                continue
            raise
        if divisor > 1:
            size = f"{_in_mib(full_size // divisor)} in place of {_in_mib(full_size)}"
            say(f"the server is short of storage, so {which} {size}")
        return
    raise ConfigError(
        f"the NATS server at {link.server.url} has too little storage left. The fleet needs "
        f"{_in_mib(full_size // DIVISORS[-1])} for each replica, and uses up to "
        f"{_in_mib(full_size)}. Raise max_file, of the server or of the account"
    )


async def with_one_replica(
    link: Link, stores: Sequence[Store] = STORES
) -> list[tuple[Store, StreamInfo]]:
    """The stores that the loss of one server of a cluster would take along."""
    found = [(store, await link.stream_info(store.stream)) for store in stores]
    return [
        (store, info)
        for store, info in found
        if info and info.cluster and info.cluster.name and info.config.num_replicas == 1
    ]


async def replicate(
    urls: str, say: Callable[[str], None], stores: Sequence[Store] = STORES
) -> None:
    """Raise the stores that a forwarder made with one replica, however long that takes.

    It has a connection of its own, because a request that is not permitted ends a link.
    """
    delay, told = 1.0, ""
    while True:
        try:
            async with connect(urls) as link:
                for store, info in await with_one_replica(link, stores):
                    if store.is_as_made(info.config):
                        await _raise_replicas(link, store, info.config)
                        say(f"raised {store.stream} to {REPLICAS} replicas")
                    else:
                        say(f"{store.stream} has one replica, and is left as its operator set it")
            return
        except HydradError as error:
            if told != (told := str(error)):
                say(f"the fleet's stores still have one replica: {error}")
        await anyio.sleep(delay := min(2 * delay, LONGEST_RETRY))


async def _raise_replicas(link: Link, store: Store, config: StreamConfig) -> None:
    """It keeps its size, because a smaller store might not hold what is in it."""
    direct = store.is_read_from_replicas or config.allow_direct
    try:
        await link.js.update_stream(config.evolve(num_replicas=REPLICAS, allow_direct=direct))
    except APIError as error:
        if not _is_out_of_room(error):
            raise
        raise ConfigError(
            f"there is too little storage left. {store.stream} needs "
            f"{_in_mib(config.max_bytes or 0)} for each of {REPLICAS} replicas, and all stores "
            f"up to {_in_mib(FULL_SIZE)}. Raise max_file, of the servers or of the account"
        ) from None


async def _create_or_resize(link: Link, store: Store, size: int) -> None:
    if info := await link.stream_info(store.stream):
        if store.is_as_made(info.config) and info.config.max_bytes != size:
            await link.js.update_stream(info.config.evolve(max_bytes=size))
        return
    try:
        await link.ask(partial(_create, link, store, size, REPLICAS))
    except APIError as error:
        if _is_out_of_room(error) or error.err_code not in (_NOT_A_CLUSTER, *_TOO_FEW_SERVERS):
            raise
        await link.ask(partial(_create, link, store, size, 1))


async def _create(link: Link, store: Store, size: int, replicas: int) -> None:
    try:
        if store.stream == layout.EVENTS:
            await link.js.add_stream(
                name=store.stream,
                subjects=[layout.ALL_HOSTS],
                max_age=store.max_age,
                max_bytes=size,
                num_replicas=replicas,
            )
        else:
            await link.js.create_key_value(
                bucket=store.stream.removeprefix(layout.stream_of("")),
                ttl=store.max_age,
                max_bytes=size,
                replicas=replicas,
                direct=store.is_read_from_replicas and replicas > 1,
            )
    except APIError as error:
        if error.err_code != _NAME_IN_USE:  # else another forwarder was quicker
            raise


def _is_out_of_room(error: APIError) -> bool:
    """A cluster has one code for every reason why no server suits, and says which in words."""
    is_short = "insufficient storage" in (error.description or "")
    return is_short or error.err_code == _OVER_STREAM_LIMIT


def _in_mib(size: int) -> str:
    return f"{-(-size // MIB)} MiB"
