"""The numbers by which rows refer to each other."""

from hashlib import blake2b


def id_for(*names: str) -> int:
    """Return a row's id, as a digest of what identifies it. So no id needs to be looked up."""
    digest = blake2b("\0".join(names).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
