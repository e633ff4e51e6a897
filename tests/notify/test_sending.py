"""`hydrad notify` beside a real daemon, with receivers of the test's own."""

import socket
import unicodedata

from tests.rig.activity import StandIn, becomes, request
from tests.rig.home import eventually, put
from tests.rig.receivers import SECRET, Desktop, Webhook, start_notify
from tests.rig.transcripts import append


def waits(home, name, cwd="/work/shop"):
    append(home.projects / f"p/{name}.jsonl", request() | {"cwd": cwd})
    client = StandIn(home, name, "waiting")
    becomes(home, name, "waiting")
    return client


def set_up(home, *receivers):
    put(home.settings, {"notify": [{"to": to, "after": 0} for to in receivers]})


def test_the_test_reports_on_each_and_shows_no_url(home):
    with Webhook() as good, Webhook(status=403) as bad:
        set_up(home, good.url, bad.url, "desktop")
        done = home.run("hydrad", "notify", "--test")
    assert (done.returncode, len(good.messages)) == (1, 1)
    assert done.stdout.endswith("entry 1: sent\n")
    assert "entry 2: the service answered with status 403" in done.stderr
    assert "entry 3: there is no desktop here" in done.stderr
    assert SECRET not in done.stdout + done.stderr


def test_a_service_that_is_down_or_slow_is_retried_and_delays_no_other(daemon):
    with Webhook() as slow, Webhook(status=503) as down, Webhook() as good:
        slow.is_open.clear()
        set_up(daemon, slow.url, down.url, good.url)
        start_notify(daemon)
        waits(daemon, "s")
        eventually(lambda: good.messages and down.refused)
        down.status = 200
        eventually(lambda: down.messages)
        slow.is_open.set()
        eventually(lambda: slow.messages)
        assert [len(each.messages) for each in (slow, down, good)] == [1, 1, 1]
    files = daemon.path / "notify.err", *daemon.state.rglob("*")
    assert not [x for x in files if x.is_file() and SECRET.encode() in x.read_bytes()]


def test_a_service_that_never_answers_is_given_up_and_tried_again(daemon):
    with Webhook(status=503) as hung:
        hung.is_open.clear()
        set_up(daemon, f"{hung.url}?rto=0.2")
        start_notify(daemon)
        waits(daemon, "s")
        eventually(lambda: "trying again" in (daemon.path / "notify.err").read_text())
        hung.is_open.set()
        eventually(lambda: hung.refused)
        hung.status = 200
        eventually(lambda: "it works again" in (daemon.path / "notify.err").read_text())


def test_with_no_daemon_it_says_so_and_waits_for_one(home):
    with Webhook() as hook, open(log := home.path / "notify.err", "w") as output:
        set_up(home, hook.url)
        home.spawn("hydrad", "notify", stderr=output)
        eventually(lambda: "no daemon is listening" in log.read_text())
        home.serve()
        waits(home, "s")
        eventually(lambda: hook.messages)
    assert log.read_text().count("waiting for the daemon") == 1


def test_restarts_repeat_none_and_lose_none(daemon):
    with Webhook() as hook:
        set_up(daemon, hook.url)
        notify = start_notify(daemon)
        assert "another `hydrad notify`" in daemon.run("hydrad", "notify").stderr
        waits(daemon, "first")
        eventually(lambda: hook.messages)
        notify.terminate()
        notify.wait()
        waits(daemon, "answered").says("busy")
        becomes(daemon, "answered", "working")
        daemon.client.run_end(daemon.client.run_start(name="night")["run"], status=1)
        start_notify(daemon)
        eventually(lambda: len(hook.messages) == 2)
        daemon.kill()
        daemon.serve()
        waits(daemon, "last")
        eventually(lambda: len(hook.messages) == 3)
    for message, about in zip(hook.messages, ("first", "night ended: failed", "last"), strict=True):
        [line] = message["message"].splitlines()
        assert about in line


def test_an_edit_applies_at_once_and_a_folder_s_name_stays_text_on_the_desktop(daemon):
    with Desktop(daemon) as desktop, Webhook() as hook:
        set_up(daemon, hook.url)
        start_notify(daemon, desktop.env)
        set_up(daemon, "desktop")
        waits(daemon, "s", cwd="/work/<b>R&D $(id)")
        [(title, body)] = eventually(lambda: desktop.messages)
    assert title == "<b>R&D $(id): claude-code is waiting for you"
    assert body.startswith("&lt;b&gt;R&amp;D $(id): ")


def test_a_folder_s_name_is_no_mention_or_link_in_a_chat(daemon):
    name = "@all [a](b) <!here> **c** __d__ my_shop"
    with Webhook() as plain, Webhook() as chat:
        set_up(daemon, plain.url, chat.url.replace("json", "mmost"))
        start_notify(daemon)
        waits(daemon, "s", cwd=f"/work/{name}")
        eventually(lambda: plain.messages and chat.messages)
    assert plain.messages[0]["title"].startswith(name)
    text = chat.messages[0]["text"]
    assert unicodedata.normalize("NFKC", text).startswith(name)
    assert set(text.replace("my_shop", "")).isdisjoint("@[]<>*_")


def test_a_connection_that_is_refused_shows_no_url(home):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        set_up(home, f"jsons://me:{SECRET}@127.0.0.1:{unheard.getsockname()[1]}/{SECRET}?verify=no")
        done = home.run("hydrad", "notify", "--test")
    said = f"hydrad: {home.settings}: `notify`, entry 1: the service cannot be reached\n"
    assert (done.returncode, done.stdout, done.stderr) == (1, "", said)
