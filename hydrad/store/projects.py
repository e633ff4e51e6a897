"""The projects of sessions. Each is worked out while its folder exists, and then kept."""

import os

from hydrad.store.ids import id_for
from hydrad.store.store import Store
from hydrad.store.tables.folders import FOLDERS, Folder
from hydrad.store.tables.spenders import SPENDERS
from hydrad.system.repositories import project_of


def project_of_session(store: Store, agent: str, session: str, cwd: str) -> str:
    """Return the project that a session has been charged to, or else that of its folder."""
    spender = store.get(SPENDERS, id_for(agent, session))
    return (spender and spender.project) or project_of_folder(store, cwd)


def project_of_folder(store: Store, folder: str) -> str:
    """Return a folder's project, and remember it. A deleted folder has the one that it last had."""
    known = store.get(FOLDERS, folder)
    if known and not os.path.isdir(folder):
        return known.project
    found = Folder(folder, project_of(folder))
    if found != known:
        store.put(FOLDERS, found)
    return found.project
