"""make bench [ARGS="--transcripts FOLDER latency replay"]: each interface beside its best peer."""

import argparse
import fcntl
import os
import platform
import socket
import struct
import sys
import time
import traceback
from pathlib import Path

import pytest

from tests.bench import (
    activity,
    being_told,
    budgets,
    charges,
    commands,
    database,
    fleet,
    footprint,
    hooks,
    latency,
    reading,
    reports,
    scale,
    spend,
    steady,
)
from tests.bench.data import Transcripts
from tests.bench.measure import scratch_home
from tests.rig.clients import UNSHARE
from tests.rig.isolation import enter_own_pid_namespace

SECTIONS = {
    "statusline": reading.status_line,
    "status": reading.status,
    "replay": reading.replay,
    "spend": spend.beside_peers,
    "latency": latency.write_to_subscriber,
    "permission": activity.permission_prompt,
    "notify": being_told.notify,
    "jump": being_told.jump,
    "fanout": latency.fan_out,
    "load": latency.under_load,
    "steady": steady.side_by_side,
    "ready": footprint.ready,
    "database": database.beside_a_long_history,
    "pricing": footprint.pricing,
    "startup": scale.start_up,
    "top": scale.top,
    "stalls": scale.stalls,
    "hooks": hooks.hooks_and_charges,
    "steps": hooks.steps,
    "budgets": budgets.far_from_a_limit,
    "supervising": footprint.supervising,
    "paused": footprint.paused,
    "runs": hooks.many_runs,
    "history": hooks.stored_runs,
    "charges": charges.beside_a_million,
    "reports": reports.a_year_of_a_million,
}
TABLES = {"commands": commands.main, "fleet": fleet.main}


def go_offline():
    """Start again where only loopback exists, so that no peer can reach out."""
    if "HYDRAD_BENCH_OFFLINE" not in os.environ:
        os.environ["HYDRAD_BENCH_OFFLINE"] = "1"
        os.execvp(UNSHARE[0], [*UNSHARE, sys.executable, "-m", "tests.bench", *sys.argv[1:]])
    with socket.socket() as sock:
        fcntl.ioctl(sock, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS: up


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transcripts", type=Path, help="real Claude Code transcripts to use")
    parser.add_argument("sections", nargs="*", help=", ".join([*SECTIONS, *TABLES]))
    args = parser.parse_args()
    if unknown := set(args.sections) - {*SECTIONS, *TABLES}:
        parser.error(f"no such section: {', '.join(unknown)}")
    enter_own_pid_namespace()
    go_offline()
    chosen = args.sections or [*SECTIONS, *TABLES]
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | hydrad | Peer |\n|---|---|---|")
    transcripts = Transcripts(args.transcripts)
    with scratch_home() as home:
        home.serve()  # it lists the prices, which no section should pay for
    seconds, failed = {}, []
    for name in sorted(chosen, key=TABLES.__contains__):
        started = time.monotonic()
        try:
            run_section(name, transcripts)
        except (Exception, pytest.skip.Exception):  # the rig skips where a program is missing
            traceback.print_exc()
            failed.append(name)
        seconds[name] = round(time.monotonic() - started)
    print(f"\n{sum(seconds.values())} s:", ", ".join(f"{n} {s}" for n, s in seconds.items()))
    sys.exit(f"These sections failed: {', '.join(failed)}" if failed else 0)


def run_section(name, transcripts):
    if name in TABLES:
        print(flush=True)
        TABLES[name]()
        return
    for row in SECTIONS[name](transcripts):
        print("| " + " | ".join(row) + " |", flush=True)


main()
