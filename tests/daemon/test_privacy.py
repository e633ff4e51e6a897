"""What the daemon keeps from its outputs, and from other users."""

import json
import stat

from tests.rig.transcripts import append, call, prompt


def test_no_text_of_a_transcript_leaves_the_reader(daemon):
    path, _ = daemon.start_session()
    append(
        path,
        prompt("SECRET"),
        call(170_000, content=[{"type": "text", "text": "SECRET"}]),
        b"SECRET{\n",
    )
    said = json.dumps(daemon.client.status("s"))
    daemon.stop()
    said += daemon.diagnostics() + "".join(f.read_text("latin-1") for f in daemon.state.iterdir())
    assert "emergency" in said
    assert "SECRET" not in said


def test_socket_and_files_are_the_owners_alone(home):
    home.serve(umask=0)
    home.client.record("loop", "llama", 1000)
    modes = {
        path.name: stat.S_IMODE(path.stat().st_mode) for path in [home.state, *home.state.iterdir()]
    }
    assert modes.pop("hydrad") == 0o700
    assert {"hydrad.sock", "events.jsonl", "state.json"} <= modes.keys()
    assert set(modes.values()) == {0o600}
