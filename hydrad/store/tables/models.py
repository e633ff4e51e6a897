"""Each model's latest call."""

from msgspec import Struct

from hydrad.protocol.records import ModelRecord
from hydrad.store.table import Table


class StoredModel(Struct, gc=False):
    id: str
    record: ModelRecord


MODELS = Table("models", StoredModel, key=["id"])
