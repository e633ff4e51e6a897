"""File events. The event loop reads those of live files from inotify itself, with no delay."""

import asyncio
import errno
import heapq
import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import anyio
from inotify_simple import INotify, flags, parse_events

from hydrad.sources.scan import Folders
from hydrad.sources.trees import can_name, watch_trees
from hydrad.system.health import Health

RETRY_AFTER = 15.0
BUSY_FOLDERS = 256
BYTES_A_TURN = 2048  # some thirty events

Hints = dict[str, bool]  # each path that has changed, and whether it is a folder to look through

_CAME = flags.CREATE | flags.MOVED_TO
_WENT = flags.DELETE | flags.MOVED_FROM

_ANCESTOR = _CAME | _WENT | flags.MASK_ADD
_FILE = flags.MODIFY | flags.MASK_ADD  # no ATTRIB, which our own reading of a database causes
_FOLDER = _ANCESTOR | flags.MODIFY | flags.ATTRIB | flags.MOVE_SELF

# A sweep reports a folder that is closed to us, and one that is gone needs no watch.
_NO_FAULT = errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG


class FileEvents:
    """Watches each root as it comes and goes, the folders of live files, and the busiest others."""

    def __init__(
        self, health: Health, on_hints: Callable[[Hints], None], on_missed: Callable[[], None]
    ) -> None:
        """`on_missed` must sweep: there was a time in which a change gave no event."""
        self._health, self._on_hints, self._on_missed = health, on_hints, on_missed
        self._inotify: INotify | None = None
        self._roots: dict[str, int | None] = {}  # each with the inode that is watched
        self._paths: dict[int, set[str]] = {}  # by watch; links can give one folder several
        self._live: dict[str, int] = {}  # each file with the watch on its folder
        self._busy: dict[str, int] = {}  # each folder with its watch
        self._moved_roots: dict[str, None] = {}  # an ordered set
        self._denied: set[str] = set()  # folders, as of the last sweep
        self._has_missed = True
        self._retry_at = math.inf
        self._wake = anyio.Event()

    @property
    def working(self) -> bool:
        return self._retry_at == math.inf

    @property
    def _trees_have_holes(self) -> bool:
        """watchfiles gives up on the rest of a tree at the first folder that is closed to us."""
        return bool(self._denied) or not all(map(can_name, self._roots))

    def watch(self, paths: list[str]) -> None:
        if paths != list(self._roots):
            self._roots = dict.fromkeys(paths)
            self._start_afresh()

    def follow(self, path: str) -> None:
        """Call it before each reading of a live file."""
        if self._live.get(path) not in self._paths and path not in self._roots:
            watch = self._add(os.path.dirname(path), _FOLDER)
            self._live.update({} if watch is None else {path: watch})

    def follow_busiest(self, swept: Folders) -> None:
        """The next session is likely to start in a folder that has changed of late.

        If watchfiles cannot stand behind them, every folder gets a watch.
        """
        if self._denied.difference(swept.denied):
            self._start_afresh()
        self._denied, changed_at = set(swept.denied), swept.changed_at
        most = len(changed_at) if self._trees_have_holes else BUSY_FOLDERS
        before, self._busy = self._busy, {}
        for folder in heapq.nlargest(most, changed_at, changed_at.__getitem__):
            known = before.get(folder)
            if watch := known if known in self._paths else self._add(folder, _FOLDER):
                self._busy[folder] = watch
        self._release(before.values())
        if self._trees_have_holes and self._busy.keys() - before.keys():
            self._on_missed()

    def keep_only(self, live: Iterable[str]) -> None:
        before, self._live = self._live, {x: self._live[x] for x in live if x in self._live}
        self._release(before.values())

    def check(self) -> None:
        """For what gives no event: a mount, a rename far above a root, a limit that was raised."""
        if time.monotonic() > self._retry_at:
            self._start_afresh()
        for root, inode in self._roots.items():
            if _inode_of(root) != inode:
                self._watch_soon(root)

    async def run(self) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                trees = anyio.CancelScope()
                while True:
                    self._wake = anyio.Event()
                    if await self._watch_roots():
                        trees.cancel()
                        tasks.start_soon(self._watch_trees, trees := anyio.CancelScope())
                    await self._wake.wait()
        finally:
            self._close()

    def _start_afresh(self) -> None:
        self._has_missed = True
        self._wake.set()

    def _watch_soon(self, root: str) -> None:
        self._moved_roots[root] = None
        self._wake.set()

    async def _watch_roots(self) -> bool:
        """True if the trees below them need a new watch. A root is hinted once it is watched."""
        if is_afresh := self._has_missed:
            await self._reopen()
        moved, self._moved_roots = self._roots if is_afresh else self._moved_roots, {}
        hints = {root: os.path.isdir(root) for root in moved if root in self._roots}
        for root, is_folder in hints.items():
            self._watch_way_to(root)
            if (inode := _inode_of(root)) != self._roots[root]:
                self._forget_below(root)
            self._roots[root] = inode
            self._add(root, _FOLDER if is_folder else _FILE)
        if is_afresh:
            for path in list(self._live):
                self.follow(path)
            if self.working:
                self._health.clear("no_file_events")
            self._on_missed()
        else:
            self._on_hints(hints)
        return is_afresh or any(hints.values())

    async def _watch_trees(self, scope: anyio.CancelScope) -> None:
        def is_news(path: str) -> bool:
            return self._live.get(path) not in self._paths

        def on_changes(hints: Hints) -> None:
            self._on_hints(hints)
            # It follows only the links that were there when it started.
            if any(is_folder and os.path.islink(path) for path, is_folder in hints.items()):
                self._start_afresh()

        with scope:
            try:
                if folders := [x for x in self._roots if os.path.isdir(x) and can_name(x)]:
                    await watch_trees(folders, is_news, on_changes, self._on_missed)
            except OSError as error:
                self._fail(error)

    def _watch_way_to(self, root: str) -> None:
        """The nearest folder above it that exists tells when the next one down comes or goes."""
        watched = None
        while (nearest := _nearest_above(root)) != watched:  # `mkdir -p` may be under way
            self._add(watched := nearest, _ANCESTOR)

    def _add(self, path: str, mask: int) -> int | None:
        try:
            watch: int | None = self._inotify.add_watch(path, mask) if self._inotify else None
        except OSError as error:
            self._fail(error)
            return None
        if watch is not None:
            self._paths.setdefault(watch, set()).add(path)
        return watch

    def _forget_below(self, root: str) -> None:
        """These watches went along with the folder that used to be there."""
        for watches in self._live, self._busy:
            self._release([watches.pop(x) for x in list(watches) if _is_within(x, root)])

    def _release(self, watches: Iterable[int]) -> None:
        for watch in {*watches}.difference(self._live.values(), self._busy.values()):
            folders = self._paths.get(watch, ())
            if not any(_is_within(root, folder) for root in self._roots for folder in folders):
                self._remove(watch)

    def _remove(self, watch: int) -> None:
        if self._paths.pop(watch, None) and self._inotify:
            with suppress(OSError):
                self._inotify.rm_watch(watch)

    async def _reopen(self) -> None:
        if closed := self._close():
            await closed  # until then, its watches count against the limit
        self._has_missed, self._retry_at, self._paths = False, math.inf, {}
        self._live, self._busy = dict.fromkeys(self._live, -1), {}
        try:
            self._inotify = INotify()
        except OSError as error:
            self._fail(error)
        else:
            asyncio.get_running_loop().add_reader(self._inotify.fd, self._read, self._inotify.fd)

    def _close(self) -> asyncio.Future[None] | None:
        """In a thread: the kernel takes some 10 ms over it."""
        inotify, self._inotify, loop = self._inotify, None, asyncio.get_running_loop()
        if inotify is None:
            return None
        loop.remove_reader(inotify.fd)
        return loop.run_in_executor(None, inotify.close)

    def _read(self, fd: int) -> None:
        hints: Hints = {}
        for watch, mask, _, name in parse_events(os.read(fd, BYTES_A_TURN)):
            if mask == flags.ATTRIB and name.endswith("-wal"):
                continue  # our own reading of a database causes it, so it would never end
            for folder in list(self._paths.get(watch, ())):
                path = f"{folder.rstrip('/')}/{name}" if name else folder
                hints[path] = bool(mask & flags.ISDIR and mask & (_CAME | flags.ATTRIB))
                if hints[path] and any(_is_within(path, root) for root in self._roots):
                    self.follow(f"{path}/")  # a new folder is about to get a live file
                    if self._trees_have_holes:
                        self._on_missed()
                if mask & (_CAME | _WENT | flags.IGNORED | flags.ISDIR):
                    for root in (root for root in self._roots if _is_within(root, path)):
                        hints[path] = False
                        self._watch_soon(root)
            if mask & (flags.IGNORED | flags.MOVE_SELF):  # moved, it would report the old paths
                self._remove(watch)
            elif mask & flags.Q_OVERFLOW:
                self._start_afresh()
        self._on_hints(hints)

    def _fail(self, error: OSError) -> None:
        """The watches that it has go on working, and frequent sweeps stand in for the others."""
        if error.errno in _NO_FAULT or not self.working:
            return
        self._retry_at = time.monotonic() + RETRY_AFTER
        why = "no inotify watch is left" if error.errno == errno.ENOSPC else error.strerror
        message = f"no file events, so changes show up to 2 s late: {why}"
        if error.errno in (errno.ENOSPC, errno.EMFILE) or "limit" in str(error):
            message += ". Raise fs.inotify.max_user_watches and fs.inotify.max_user_instances"
        self._health.report("no_file_events", message)


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def _nearest_above(path: str) -> str:
    while (above := os.path.dirname(path)) != path and not os.path.isdir(above):
        path = above
    return above


def _inode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except (OSError, ValueError):
        return None
