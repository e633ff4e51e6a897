"""Where no limit is reached, a script cannot tell `hydrad run COMMAND` from the bare command."""

import re

import pytest

from tests.rig.clients import program
from tests.rig.home import eventually, put

RUN = "hydrad run --timeout 10m --"
SUMMARY = re.compile(r"hydrad: run-\w+: \w+, .*\n")
SIGNALS = "grep -E '^Sig(Blk|Ign)' /proc/self/status"
DESCRIPTORS = "sh -c 'ls /proc/$$/fd >> fds'; cat fds"
ENVIRONMENT = "env | grep -Ev '^(HYDRAD_(RUN|SUPERVISED|SOCKET)|_)=' | sort"
UNTIL_UP = "until [ -e up ]; do sleep 0.02; done"

# It prints how often it got SIGUSR1. SIGTERM goes the same way after that, so none can be late.
COUNT_SIGNALS = """
import os, signal
wanted, seen = {signal.SIGUSR1, signal.SIGTERM}, 0
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
os.killpg(0, signal.SIGUSR1)
while signal.sigwait(wanted) == signal.SIGUSR1:
    seen += 1
    open("up", "w").close()
print(seen)
"""

ANY_SHELL = {
    "status": "$RUN sh -c 'echo out; echo err >&2; exit 7'",
    "killed": "exec 2>/dev/null; $RUN sh -c 'kill -KILL $$'; echo $?",
    "arguments": """$RUN printf '[%s]' '' 'a b' --help -- "$(printf '\\377')" | od -c""",
    "pipes": "seq 100000 | $RUN cat | $RUN tail -n 2",
    "reader leaves": "{ $RUN yes; echo $? >&2; } | head -n 1",
    "reader of both streams leaves": "{ $RUN yes 2>&1; echo $? >&2; } | head -n 1",
    "unread input stays": "printf 'a\\nb\\n' | { $RUN sh -c 'read x; echo got $x'; cat; }",
    "substitution": 'x=$($RUN echo in); echo "[$x]"',
    "exec": "exec $RUN sh -c 'exit 3'",
    "background": "$RUN sh -c 'cat; exit 4' & wait $!",
    "sibling": "sh -c 'sleep 100 & echo $! > pid; exec $RUN true'; kill $(cat pid)",
    "nohup": f"""nohup $RUN sh -c 'touch up; until [ -e go ]; do sleep 0.02; done; echo on' &
        {UNTIL_UP}; kill -HUP $!; touch go; wait $!""",
    "timeout": f"""timeout 100 $RUN sh -c 'trap "echo asked; exit 5" TERM; touch up
        while :; do sleep 0.02; done 2>/dev/null' & {UNTIL_UP}
        until grep -q '^State:.S' /proc/$!/status; do sleep 0.02; done  # it knows its child now
        kill -ALRM $!; wait $!""",
    "kill": f"""$RUN sh -c 'trap "exit 6" USR2; touch up; while :; do sleep 0.02; done' &
        {UNTIL_UP}; kill -USR2 $!; wait $!""",
    "signal to the group": f"""setsid $RUN python count.py & {UNTIL_UP}; kill $!; wait $!""",
    "closed stdin": "$RUN cat <&-",
    "closed stdout": "$RUN cat count.py >&-",
    "closed stderr": "$RUN sh -c 'echo a >&2 || exit 9' 2>&-",
    "all closed": f"$RUN {DESCRIPTORS.replace(';', ' <&- >&- 2>&-;')}",
    "full stderr": "$RUN sh -c 'exit 3' 2>/dev/full",
    "other descriptors": f"exec 7>seven; $RUN {DESCRIPTORS}",
    "env -i": f"env -i HOME=$HOME $RUN {ENVIRONMENT}",
    "environment": f"LANG=C ODD=$(printf 'a=\\377') $RUN {ENVIRONMENT} | od -c",
    "default signals": f"$RUN {SIGNALS}",
    "changed signals": f"env --ignore-signal=INT,CHLD,TERM --block-signal=USR1 $RUN {SIGNALS}",
    "limits": "umask 027; ulimit -Sn 99; $RUN sh -c 'umask; ulimit -n; pwd'",
    "no #! line": "echo 'echo $1' > script; chmod +x script; $RUN ./script word",
}
BASH = {
    "process substitution": "{ $RUN seq 1000 > >(gzip > z); } 3>&1 | cat; zcat < z | wc -l",
    "of stderr": "$RUN sh -c 'echo err >&2' 2> >(tee log); echo $? >&2; wait $!",
    "as an argument": "$RUN diff <(echo a) <(echo b)",
}
CASES = [
    *(pytest.param("dash", script, id=f"dash: {name}") for name, script in ANY_SHELL.items()),
    *(pytest.param("bash", script, id=f"bash: {n}") for n, script in (ANY_SHELL | BASH).items()),
]


@pytest.mark.parametrize(("shell", "script"), CASES)
def test_output_and_status_equal_the_bare_commands(home, shell, script):
    folder = put(home.path / "work/count.py", COUNT_SIGNALS).parent

    def outcome(run):
        for path in set(folder.iterdir()) - {folder / "count.py"}:
            path.unlink()
        argv = "env", "--default-signal", program(shell), "-c", script.replace("$RUN", run)
        done = home.run(*argv, cwd=folder)
        return done.returncode, SUMMARY.sub("", done.stdout), SUMMARY.sub("", done.stderr)

    hydrad = home.env["PATH"].partition(":")[0]
    assert outcome(f"{hydrad}/{RUN}") == outcome("")
    assert len(home.events("run_ended")) == script.count("$RUN")
    eventually(lambda: not home.processes())


@pytest.mark.parametrize("ending", ["", "; kill $PPID; while :; do sleep 0.02; done"])
def test_what_a_command_leaves_running_may_finish_its_output(home, ending):
    """In the second case a signal has asked the command to end."""
    slow = "(cat > held; sleep 0.2; cat held)"
    script = f"trap 'exit 0' TERM; exec > >{slow}; seq 1000{ending}"
    done = home.run("hydrad", "run", "bash", "-c", script)
    assert (done.returncode, len(done.stdout.split())) == (0, 1000)
