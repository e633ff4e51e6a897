"""Short names that tell rows apart, as three folders that are all called `api` need."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from hydrad.protocol import display
from hydrad.protocol.display import Record, printable


def folder_names(records: Iterable[Record]) -> dict[str | None, str]:
    """Name each `cwd` by the fewest last parts that no other one ends in: `api`, or `shop/api`."""
    names: dict[str | None, str] = {None: "", "": ""}
    unnamed = {x["cwd"]: x["cwd"].rstrip("/").split("/") for x in records if x.get("cwd")}
    keep = 0
    while unnamed:
        keep += 1
        by_ending = defaultdict(list)
        for folder, parts in unnamed.items():
            by_ending["/".join(parts[-keep:])].append(folder)
        for ending, folders in by_ending.items():
            for folder in folders:
                if len(folders) == 1 or keep > len(unnamed[folder]):
                    names[folder] = printable(ending or "/")
                    del unnamed[folder]
    return names


def session_names(sessions: Sequence[Record]) -> list[str]:
    """Name each session by its run or folder. Twins get their agents, or else their short ids."""
    folders = folder_names(x for x in sessions if not x.get("run_name"))
    names = [
        printable(x.get("run_name") or "") or folders[x["cwd"]] or display.short_id(x["session"])
        for x in sessions
    ]
    twins = defaultdict(list)
    for place, session in enumerate(sessions):
        twins[session.get("host"), names[place]].append(place)
    for places in (x for x in twins.values() if len(x) > 1):
        endings = [printable(sessions[place]["agent"]) for place in places]
        if len(set(endings)) < len(endings):
            endings = [display.short_id(sessions[place]["session"]) for place in places]
        for place, ending in zip(places, endings, strict=True):
            names[place] += f" {ending}"
    return names
