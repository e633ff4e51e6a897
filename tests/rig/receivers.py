"""Receivers of notifications, all of the test's own."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.rig.clients import program
from tests.rig.home import eventually, put

SECRET = "s3cr3t"


class Webhook(ThreadingHTTPServer):
    """Takes Apprise's `json://`. It answers with `status`, and only while `is_open` is set."""

    def __init__(self, status=200):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.messages, self.refused = status, [], 0
        self.is_open = threading.Event()
        self.is_open.set()
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *error):
        self.is_open.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.is_open.wait()
        if (status := self.server.status) == 200:
            self.server.messages.append(message)
        else:
            self.server.refused += 1
        self.send_response(status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


_BUS = """<busconfig><listen>unix:path={}</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""


class Desktop:
    """dunst on a private D-Bus and X server. `env` leads to it."""

    def __init__(self, home):
        piped = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        bus = put(home.path / "bus.conf", _BUS.format(home.path / "bus"))
        bus = home.spawn(program("dbus-daemon"), "--config-file", bus, "--print-address", **piped)
        screen = home.spawn(program("Xvfb"), "-displayfd", 1, "-nolisten", "tcp", **piped)
        self.env = {"DBUS_SESSION_BUS_ADDRESS": bus.stdout.readline().strip()}
        self._shown, self._screen = home.path / "shown", screen
        note = f'#!/bin/sh\nprintf "%s\\n%s\\0" "$2" "$3" >> {self._shown}\n'
        script = put(home.path / "note", note)
        script.chmod(0o755)
        rules = put(home.path / "dunstrc", f"[global]\nmarkup=full\n[all]\nscript={script}\n")
        env = self.env | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
        home.spawn(program("dunst"), "-config", rules, env=env, **piped)

        def has_its_name():
            from jeepney import message_bus
            from jeepney.io.blocking import Proxy, open_dbus_connection

            with open_dbus_connection(self.env["DBUS_SESSION_BUS_ADDRESS"]) as connection:
                return (
                    "org.freedesktop.Notifications" in Proxy(message_bus, connection).ListNames()[0]
                )

        eventually(has_its_name)

    @property
    def messages(self):
        """The title and the body of each that it has shown."""
        shown = self._shown.read_text() if self._shown.exists() else ""
        return [text.split("\n", 1) for text in shown.split("\0")[:-1]]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._screen.terminate()  # so that it removes its socket
        self._screen.wait()


def start_notify(home, env=None):
    """Start `hydrad notify`, and return it once it has subscribed. Its log is `notify.err`."""
    log = home.path / "notify.err"
    with open(log, "ab") as output:
        before = log.read_text().count("watching")
        process = home.spawn("hydrad", "notify", stdout=output, stderr=output, env=env)
    eventually(lambda: log.read_text().count("watching") > before, timeout=30)
    return process
