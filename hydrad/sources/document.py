"""One JSON document that is replaced whole."""

import os

from msgspec import Struct

from hydrad.agents.interface.reading import Document, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.sources.interface import Batch, OneFileSource
from hydrad.system import jsonl
from hydrad.system.files import Signature, read_document, signature


class Version(Struct, gc=False):
    read: Signature | None = None


class DocumentSource(OneFileSource[Version]):
    cursor = Version

    def __init__(self, layout: Document) -> None:
        self._layout = layout

    @property
    def file_name(self) -> str:
        return self._layout.file_name

    def read(self, path: str, cursor: Version, reader: Reader, seen: SeenIds) -> Batch:
        status = os.stat(path)
        if (current := signature(status)) == cursor.read:
            return Batch([], False, current, status.st_mtime)
        observations = reader.read(jsonl.decode(reader.decoder, read_document(path)), seen)
        cursor.read = current
        return Batch([(1, observations)] if observations else [], True, current, status.st_mtime)
