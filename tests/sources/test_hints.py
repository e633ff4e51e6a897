"""File events alone, with no sweep behind them."""

import os
import shutil
from contextlib import asynccontextmanager

import anyio

from hydrad.sources.hints import BUSY_FOLDERS, FileEvents
from hydrad.sources.scan import Folders
from hydrad.sources.trees import STEP
from hydrad.system.health import Health
from tests.rig.home import put


def sweep(changed_at, denied=()):
    folders = Folders()
    folders.changed_at, folders.denied = changed_at, list(denied)
    return folders


@asynccontextmanager
async def watching(*paths, live=None, folders=None):
    """Gives a function that waits for a hint of one path, and returns those that came before."""
    hints, armed = {}, anyio.Event()

    async def hinted(path):
        with anyio.fail_after(15):
            while str(path) not in hints:
                await anyio.sleep(0.005)
        await anyio.sleep(0.02)
        earlier = dict(hints)
        hints.clear()
        return earlier

    events = FileEvents(Health(), hints.update, armed.set)
    events.watch(list(map(str, paths)))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(events.run)
        await armed.wait()
        await anyio.sleep(0.05)  # the trees are watched a turn or two later
        if live:
            events.follow(str(live))
        for swept in folders or ():
            events.follow_busiest(swept)
        yield hinted
        tasks.cancel_scope.cancel()


async def test_a_root_is_followed_as_it_comes_and_goes(tmp_path):
    root = tmp_path / "a/b/root"
    async with watching(root) as hinted:
        for _ in range(2):
            file = put(root / "deep/er/file", "1")
            assert (await hinted(root))[str(root)]
            put(file, "2")
            await hinted(file)
            shutil.rmtree(tmp_path / "a")
            assert not (await hinted(root))[str(root)]


async def test_a_live_file_needs_no_watch_on_a_tree(tmp_path):
    file = put(tmp_path / "elsewhere/file", "1")
    async with watching(tmp_path / "root", live=file) as hinted:
        put(file, "2")
        assert (await hinted(file))[str(file)] is False


async def test_only_the_folders_that_changed_last_keep_a_watch_of_their_own(tmp_path):
    files = [put(tmp_path / f"elsewhere/{n}/file", "1") for n in range(BUSY_FOLDERS + 1)]
    first = {str(file.parent): -n for n, file in enumerate(files)}
    then = {folder: -at for folder, at in first.items()}
    async with watching(tmp_path / "root", folders=[sweep(first), sweep(then)]) as hinted:
        put(files[0], "2")
        put(files[-1], "2")
        assert str(files[0]) not in await hinted(files[-1])


async def test_beside_an_unreadable_folder_every_folder_gets_a_watch(tmp_path):
    files = [put(tmp_path / f"elsewhere/{n}/file", "1") for n in range(BUSY_FOLDERS + 1)]
    swept = sweep({str(file.parent): n for n, file in enumerate(files)}, denied=["locked"])
    async with watching(tmp_path / "root", folders=[swept]) as hinted:
        await hinted(put(files[0], "2"))


async def test_a_root_whose_name_is_not_utf_8_is_watched(tmp_path):
    (root := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    async with watching(root) as hinted:
        await hinted(put(root / "file", "1"))


async def test_a_live_file_is_heard_again_after_its_root_was_replaced(tmp_path):
    root, file = tmp_path / "root", put(tmp_path / "root/p/file", "1")
    put(tmp_path / "copy/p/file", "1")
    async with watching(root, live=file) as hinted:
        root.rename(tmp_path / "old")
        (tmp_path / "copy").rename(root)
        await hinted(root)
        await hinted(put(file, "2"))


async def test_a_link_that_comes_later_is_followed(tmp_path):
    (root := tmp_path / "root").mkdir()
    (tmp_path / "elsewhere").mkdir()
    async with watching(root) as hinted:
        (root / "link").symlink_to(tmp_path / "elsewhere")
        await hinted(put(root / "after", "1"))
        await anyio.sleep(3 * STEP / 1000)  # a sweep covers the time until watchfiles has told
        await hinted(put(root / "link/file", "1"))


async def test_links_are_followed_even_if_they_loop(tmp_path):
    put(tmp_path / "elsewhere/file", "1")
    (root := tmp_path / "root").mkdir()
    (root / "loop").symlink_to(root)
    (root / "link").symlink_to(tmp_path / "elsewhere")
    async with watching(root) as hinted:
        put(tmp_path / "elsewhere/file", "2")
        await hinted(root / "link/file")


async def test_a_single_file_is_watched_without_its_neighbours(tmp_path):
    neighbour, file = put(tmp_path / "neighbour", "1"), tmp_path / "db-wal"
    async with watching(file) as hinted:
        for _ in range(2):
            with file.open("wb", 0) as log:
                await hinted(file)
                put(neighbour, "2")
                log.write(b"row")
                assert str(neighbour) not in await hinted(file)
            file.unlink()
            await hinted(file)
