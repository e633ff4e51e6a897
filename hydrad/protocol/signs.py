"""The signs of a working client that the figures depend on, and the words for a missing one."""

from typing import Literal

Sign = Literal[
    "responses",  # any row for a response that a hook has told of
    "tokens",
    "context",
    "steps",
    "results",
    "output",  # the size of a result
    "hooks",  # of any kind
    "requests",  # the hook before a tool
    "step_ends",  # the hook after a step
]

# Each follows the client's name.
WITHOUT: dict[Sign, str] = {
    "responses": "called its model, but no transcript shows the responses",
    "tokens": "recorded responses without all of their tokens, as it may behind a gateway too",
    "context": "recorded responses without the size of their context",
    "steps": "ran tools, but recorded no step",
    "results": "ran tools, but recorded no results",
    "output": "ran tools, but did not show their output",
    "hooks": "went on working while its hooks were not firing",
    "requests": "ran tools without calling its hook before them",
    "step_ends": "went on working without calling its hook after each step",
}
