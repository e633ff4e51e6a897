"""Picks each request's step, and keeps the ledger."""

import json
import math
import re
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.rig.api import chat, gemini, messages, responses
from tests.rig.api.exchange import OUTPUT, SUMMED_UP, Answer, Step, Usage

_APIS = {
    "/v1/messages": messages,
    "/v1/responses": responses,
    "/v1/chat/completions": chat,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
}
_UNCACHED = 5
_RETRY_AT_ONCE = {"retry-after-ms": 1, "retry-after": 0.001}
_ASKS_FOR_NOTE = "Use no tool. Reply with a hand-off note"


class Api(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, profile):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.scripts, self.requests, self.ledger = {}, [], []
        self._profile, self._lock = profile, threading.Lock()
        self.hurries_retries = False  # an error without headers asks for a retry at once
        self._summarised = None
        self._refusal, self.refuses_until = None, 0
        self._socket_lock, self._reconnection = threading.Lock(), None
        self._is_listening = threading.Event()
        self._is_listening.set()

    def script(self, **scripts):
        """Each script is its Steps in order, or a function from a conversation's text to one."""
        for name, steps in scripts.items():
            self.scripts[name] = steps if callable(steps) else iter(steps)

    def refuse(self, refusal, seconds):
        """Refuse every request for this long, and return the end in whole epoch seconds.

        `refusal` is a Step, or a function from that end to one, such as a profile's `limit`.
        Scripts stay where they are meanwhile. A later call replaces this one.
        """
        self._refusal, self.refuses_until = refusal, math.ceil(time.time() + seconds)
        return self.refuses_until

    def disconnect(self, seconds):
        """Refuse new connections for this long."""
        with self._socket_lock:
            if self._is_listening.is_set():
                self._is_listening.clear()
                self.socket.shutdown(socket.SHUT_RD)
            if self._reconnection:
                self._reconnection.cancel()
            self._reconnection = threading.Timer(seconds, self._reconnect)
            self._reconnection.daemon = True
            self._reconnection.start()

    def recover(self):
        """End a refusal or a disconnection before its time."""
        self.refuses_until = 0
        self._reconnect()

    def _reconnect(self):
        with self._socket_lock:
            if not self._is_listening.is_set():
                self._reconnection.cancel()
                self.socket.listen(128)
                self._is_listening.set()

    def get_request(self):
        if not self._is_listening.is_set():  # a socket that is shut down is always readable
            self._is_listening.wait()
            raise BlockingIOError
        return super().get_request()

    def shutdown(self):
        self._reconnect()
        super().shutdown()

    def prompts(self, script):
        """The conversation, as text, in each request that a script answered."""
        return [text for name, text in self.requests if name == script]

    def served(self, *kinds):
        """The sum of the ledger's lines of these kinds, by the names in hydrad's `spend`."""
        usages = [answer.usage for answer in self.ledger if answer.kind in kinds]
        return {name: sum(getattr(usage, name) for usage in usages) for name in Usage._fields}

    def answer(self, request, has_cache_writes):
        with self._lock:
            kind, step = self._next_step(request)
            written = step.cache_write * has_cache_writes
            prompt = step.used - OUTPUT * self._profile.counts_output
            fresh = _UNCACHED if step.hits_cache else prompt - written
            usage = Usage(fresh, written, prompt - written - fresh, OUTPUT)
            self.ledger.append(Answer(len(self.ledger) + 1, kind, request.model, step, usage))
            return self.ledger[-1]

    def _next_step(self, request):
        if time.time() < (end := self.refuses_until):
            return "error", self._refusal(end) if callable(self._refusal) else self._refusal
        profile, latest = self._profile, "".join(request.said[-1:])
        name = (re.findall(r"RUN:(\w+)", " ".join(request.said)) or [self._summarised])[-1]
        if re.search(profile.asks_for_summary, latest):
            name = (re.findall(r"RUN:(\w+)", latest) or [name])[0]  # it may quote the tools' input
            self._summarised = name  # some clients keep the summary as the model's own words
            return "summary", Step(
                text=profile.summary.format(f"{SUMMED_UP} RUN:{name}"), used=70_000
            )
        is_own_prompt = profile.asks_aside and re.search(profile.asks_aside, latest)
        if not is_own_prompt and any(_ASKS_FOR_NOTE in said for said in request.said):
            name = "note"
        elif request.is_aside or is_own_prompt:
            return "aside", Step(used=100)
        conversation, script = json.dumps(request.conversation), self.scripts.get(name, iter(()))
        self.requests.append((name, conversation))
        step = script(conversation) if callable(script) else next(script, Step())
        return "step" if step.status == 200 else "error", step

    def handle_error(self, request, client_address):
        pass  # clients get killed in mid-request here


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        api = next((api for ending, api in _APIS.items() if path.endswith(ending)), None)
        request = api and api.read(path, body)
        if not api or not (request.is_streamed or hasattr(api, "whole")):
            self.send_error(404)
            return
        answer = self.server.answer(request, has_cache_writes=api is messages)
        if answer.step.held_until:
            answer.step.held_until.wait()
        if answer.step.then:
            answer.step.then()
        self.send_response(answer.step.status)
        hurry = _RETRY_AT_ONCE if self.server.hurries_retries and answer.kind == "error" else {}
        for name, value in (answer.step.headers or hurry).items():
            self.send_header(name, str(value))
        told = {"message": answer.step.text, **answer.step.error}
        envelope = {"type": "error"} if api is messages else {}
        error = answer.kind == "error" and {**envelope, "error": told}
        if error or not request.is_streamed:
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(error or api.whole(answer)).encode())
            return
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for kind, data in api.stream(answer):
            if kind:
                self.wfile.write(f"event: {kind}\n".encode())
                data = {"type": kind, **data}
            self.wfile.write(
                f"data: {data if data == chat.DONE else json.dumps(data)}\n\n".encode()
            )
