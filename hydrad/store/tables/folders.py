"""The project of each folder that a session has worked in, for when the folder is gone."""

from msgspec import Struct

from hydrad.store.table import Table


class Folder(Struct, gc=False):
    path: str
    project: str


FOLDERS = Table("folders", Folder, key=["path"], stored_by=["path"])
