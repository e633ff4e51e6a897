"""hydrad-hook [statusline] [--agent NAME] [--via NAME]: pass stdin to the daemon, print its answer.

An agent's client calls this; `hydrad install` and `hydrad run` set that up. `--agent` says which
client it is. `--via` names the registration, so that a call is charged once however many there are.
Example: hydrad-hook statusline < payload.json
"""

# This runs before every tool call, so it imports only what the interpreter has loaded anyway.
# It imports nothing of hydrad's: runs use a copy of this file, which outlasts an upgrade.
# It never exits 2, which would block the tool.
import _socket
import os
import sys
import time

MAX_PAYLOAD = 64 << 20
ANSWER = b"+"  # starts the daemon's answer, so that an empty one differs from none
LINGER = b"~"  # may follow that: the client is about to be ended, and must do no more
ASK_AGAIN = b"&"  # or this alone: the client must wait, for as long as it takes
QUESTION = b"?"  # starts a list of the variables that the daemon needs
SOCKET_NAME = "hydrad.sock"
BUDGETS_FILE = "last-good-config.yaml"  # in the state directory, while standing budgets are set
LONGEST_ADDRESS = 107
# A run's id is one of these and 12 hex digits. That tells a hook whether to deny when the daemon
# is down: only a budgeted run has a limit that depends on its hooks.
BUDGETED, WATCHED, ADVISED = "run-", "run-w", "run-v"

# How long it waits for an answer, in seconds.
TIMEOUT_FREE = 0.2
TIMEOUT_ADVISED = 1.0  # advice waits for the transcript
TIMEOUT_STANDING = 15.0  # under standing budgets, after which the agent goes on
TIMEOUT_ALONE = 25.0  # in a run with a budget
TIMEOUT_SUPERVISED = 115.0  # under `hydrad run`, which gives up first and can say why
LINGER_FOR = 15.0  # longer than a supervisor lets other tools run on
RETRY_AFTER = 0.05
ASK_AGAIN_AFTER = 1.0
RESTART_AFTER = 0.5  # a daemon that has just gone may come back by itself

_PASSING_ERRORS = "busy", "unknown_run"  # the second: its supervisor has not reconnected yet


def state_dir() -> str:
    base = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return os.path.abspath(os.path.expanduser(f"{base}/hydrad"))


def socket_paths() -> list[str]:
    """The one that the environment names, if any, and the one that needs no environment."""
    named, runtime = os.environ.get("HYDRAD_SOCKET"), os.environ.get("XDG_RUNTIME_DIR")
    own = f"{state_dir()}/{SOCKET_NAME}"
    first = named or (f"{runtime}/{SOCKET_NAME}" if runtime else own)
    return list(dict.fromkeys([os.path.abspath(os.path.expanduser(first)), own]))


def connect(connection: _socket.socket, paths: list[str]) -> str:
    """To the first of these that has a listener, which it returns. Raises the first one's error."""
    try:
        if len(os.fsencode(paths[0])) <= LONGEST_ADDRESS:
            connection.connect(paths[0])
            return paths[0]
        alias = os.open(paths[0], os.O_PATH)
        try:
            connection.connect(f"/proc/self/fd/{alias}")
        finally:
            os.close(alias)
        return paths[0]
    except (
        FileNotFoundError,
        NotADirectoryError,
        ConnectionRefusedError,
        PermissionError,
    ) as error:
        if len(paths) == 1:
            raise
        try:
            return connect(connection, paths[1:])
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            raise error from None


def is_run_id(text: str) -> bool:
    return text[:-12] in (BUDGETED, WATCHED, ADVISED) and not text[-12:].strip("0123456789abcdef")


def is_budgeted(run: str) -> bool:
    """Tell whether a limit may depend on a run's hooks. A name does not say, so there one may."""
    return bool(run) and not (is_run_id(run) and run.startswith((WATCHED, ADVISED)))


def level(unset: int = 0) -> int:
    """How many agents of its run stand above the agent whose environment this is."""
    told = os.environ.get("HYDRAD_LEVEL", "")
    return int(told) if told.isdecimal() and len(told) < 6 else unset


class Call:
    """One invocation of the hook."""

    def __init__(self, options: dict[str, str], statusline: bool) -> None:
        self.started = time.time()
        self.agent, self.via = options.get("--agent", ""), options.get("--via", "")
        self.statusline, self.run = statusline, os.environ.get("HYDRAD_RUN", "")
        self.supervised = os.environ.get("HYDRAD_SUPERVISED") == self.run
        self.must_be_answered = is_budgeted(self.run) and not statusline
        if self.must_be_answered:
            timeout = TIMEOUT_SUPERVISED if self.supervised else TIMEOUT_ALONE
        elif not statusline and os.path.exists(f"{state_dir()}/{BUDGETS_FILE}"):
            timeout = TIMEOUT_STANDING
        else:
            timeout = TIMEOUT_ADVISED if self.run.startswith(ADVISED) else TIMEOUT_FREE
        self.payload = sys.stdin.buffer.read(MAX_PAYLOAD + 1)
        if len(self.payload) > MAX_PAYLOAD:
            self.payload = self.payload[: 1 << 16]  # cut short, it tells of a charge that was lost
            while sys.stdin.buffer.read(1 << 20):  # a client takes a closed pipe for a failed hook
                pass
        self._began = time.monotonic()
        self._deadline = self._began + timeout
        self._invocation = os.urandom(6).hex()

    def time_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0.0)

    def wait_for(self, seconds: float) -> None:
        self._deadline = self._began + seconds

    def start_again(self) -> None:
        self._began = time.monotonic()
        self.wait_for(TIMEOUT_ALONE if self.must_be_answered else TIMEOUT_STANDING)

    def ask(self) -> bytes:
        """Return the daemon's reply, which is empty if there is none."""
        via = (
            f"{self.via} {sys.argv[0]}" if self.via else ""
        )  # two installations may both be hooked
        header = (
            f'{{"op":"hook","size":{len(self.payload)},"agent":{_quote(self.agent)},'
            f'"statusline":{str(self.statusline).lower()},"run":{_quote(self.run)},'
            f'"supervised":{str(self.supervised).lower()},"via":{_quote(via)},'
            f'"invocation":"{self._invocation}","time":{self.started},'
            f'"level":{level()},"patience":{self.time_left():.3f}}}\n'
        )
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        try:
            connection.settimeout(self.time_left() or 0.001)
            connect(connection, socket_paths())
            reply = self._exchange(connection, header.encode() + self.payload)
            if reply.startswith(QUESTION):
                names = (name for name in reply[1:].decode().split() if name in os.environ)
                values = ",".join(f'"{name}":{_quote(os.environ[name])}' for name in names)
                reply = self._exchange(connection, f"{{{values}}}\n".encode())
            return reply
        except OSError:
            return b""
        finally:
            connection.close()

    def _exchange(self, connection: _socket.socket, request: bytes) -> bytes:
        connection.sendall(request)
        reply = b""
        while not reply.endswith(b"\n"):
            connection.settimeout(self.time_left() or 0.001)
            if not (more := connection.recv(1 << 16)):
                raise ConnectionResetError("the daemon hung up")
            reply += more
        return reply


def insist(call: Call, reply: bytes, python: str) -> bytes:
    """Ask until there is an answer, or else return a refusal of our own.

    This is for a budgeted hook: its agent must not go free, nor be stopped needlessly. `python` is
    the interpreter that has the package.
    """
    import json

    if not reply and _ask_package(python, "free", call.run):
        return b""
    start_at = time.monotonic() + RESTART_AFTER
    while not reply.startswith(ANSWER):
        why = None
        if reply and (error := json.loads(reply))["code"] not in _PASSING_ERRORS:
            why = f"the daemon could not use this hook: {error['message']}"
        elif not call.time_left():
            why = "the daemon that keeps this run's budget cannot be reached"
        if why:
            refusal = _ask_package(python, "refuse", call.agent, why, given=call.payload)
            if refusal is not None:
                return ANSWER + refusal
            if not call.time_left():
                sys.exit(f"hydrad: {why}")  # under a budget, a hook that fails denies its tool
        # A supervisor starts the daemon itself, outside the agent's process tree.
        elif not call.supervised and time.monotonic() > start_at:
            _ask_package(python, "start")
            start_at = time.monotonic() + RESTART_AFTER
        time.sleep(RETRY_AFTER)
        reply = call.ask()
    return reply


def has_budgets() -> bool:
    """Tell whether standing budgets seem to be set. No daemon may have read the settings yet."""
    if os.path.exists(f"{state_dir()}/{BUDGETS_FILE}"):
        return True
    base = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    try:
        with open(os.path.expanduser(f"{base}/hydrad/config.yaml"), "rb") as file:
            lines = file.read(1 << 20).replace(b"\0", b"").lower().splitlines()  # UTF-16 has NULs
    except OSError:
        return False
    text = b"".join(line.partition(b"#")[0] for line in lines)
    return b"per" in text.partition(b"budgets")[2]  # which each entry has


def revive(call: Call, python: str) -> bytes:
    """Start the daemon for the standing budgets, and ask it. If that fails, tell the person."""
    call.wait_for(TIMEOUT_STANDING)
    while call.time_left():
        if why := _ask_package(python, "revive"):  # it cannot be started
            break
        time.sleep(RETRY_AFTER)
        if reply := call.ask():
            return reply
    else:
        why = b"it does not answer"
    return ANSWER + (
        _ask_package(python, "warn", call.agent, os.fsdecode(why), given=call.payload) or b""
    )


def _ask_package(python: str, *arguments: str, given: bytes = b"") -> bytes | None:
    """Run `hydrad.client.insist`, and return its output; None if it fails, as in an upgrade."""
    import subprocess

    argv = python, "-Pm", "hydrad.client.insist", *arguments
    try:
        return subprocess.run(argv, input=given, capture_output=True, check=True).stdout
    except (OSError, ValueError, subprocess.CalledProcessError):
        return None


def reply_to(call: Call, python: str) -> bytes:
    """Ask the daemon, and keep trying if a budget depends on its reply."""
    reply = call.ask()
    if call.must_be_answered and not reply.startswith(ANSWER):
        return insist(call, reply, python)
    if not (reply or call.statusline) and has_budgets():
        return revive(call, python)
    return reply


def _client_leaves_within(seconds: float) -> bool:
    """Wait, and tell whether our output has lost its reader. A client may end only our shell."""
    import select

    output = select.poll()
    output.register(sys.stdout, 0)  # a hang-up is always reported
    return bool(output.poll(seconds * 1000))


def main(python: str = sys.executable) -> None:
    words = sys.argv[1:]
    if statusline := "statusline" in words:
        words.remove("statusline")
    options = dict(zip(words[::2], words[1::2], strict=False))
    if len(words) % 2 or options.keys() - {"--agent", "--via"}:
        print(__doc__, end="", file=sys.stderr)
        sys.exit(words[0] not in ("-h", "--help"))
    call = Call(options, statusline)
    while (reply := reply_to(call, python)).rstrip() == ANSWER + ASK_AGAIN:
        if _client_leaves_within(ASK_AGAIN_AFTER):
            os._exit(0)
        call.start_again()
    answer = reply[1:].removeprefix(LINGER)
    if lingers := reply.startswith(ANSWER + LINGER):
        import signal

        # A client may take a hook that a signal has killed for one that lets its tool run.
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if reply.startswith(ANSWER) and answer.strip():  # even `{}` would add a transcript line
        sys.stdout.buffer.write(answer)
        sys.stdout.flush()
    if lingers:
        time.sleep(LINGER_FOR)
    os._exit(0)  # an orderly shutdown takes a millisecond more


def _quote(text: str) -> str:
    """Return a JSON string, without importing json. A byte that is no text becomes a `?`."""
    text = text[:500].encode(errors="replace").decode()
    return (
        '"' + "".join(c if c >= " " and c not in '"\\' else f"\\u{ord(c):04x}" for c in text) + '"'
    )
