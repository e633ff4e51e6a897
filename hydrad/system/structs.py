"""Speeding up the few msgspec structs whose fields are assigned on every row of a transcript."""

from typing import TypeVar

from msgspec import Struct

S = TypeVar("S", bound=Struct)


def fast_assignment(struct: type[S]) -> type[S]:
    """Give a struct Python's own attribute setter, which the interpreter runs much faster.

    msgspec's setter keeps the garbage collector informed and guards frozen structs. A mutable
    struct with `gc=False` needs neither.
    """
    config = struct.__struct_config__
    if config.gc or config.frozen:
        raise TypeError(f"{struct.__name__} needs msgspec's own setter")
    for name in "__setattr__", "__delattr__":  # CPython keeps both in one slot
        setattr(struct, name, getattr(object, name))
    return struct
