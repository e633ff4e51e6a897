"""Sessions with the gaps and sizes of real ones.

The quantiles are those of 44,519 model calls in 780 public Claude Code transcripts
(docs/contributing/forecast.md names them).
"""

import heapq
import itertools
import random
import time
from bisect import bisect

from hydrad.system.times import to_text
from tests.rig.transcripts import append, boundary, call, prompt, row, tool_use

SHARES = 0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1  # the last is the 99.9th
# Seconds before a row.
RESPONSE_GAP = 0, 2.73, 3.03, 3.3, 3.61, 4.01, 4.6, 5.6, 7.49, 11.5, 18.8, 48.2, 510
BLOCK_GAP = 0, 0.33, 0.48, 0.61, 0.73, 0.88, 1.07, 1.44, 2.36, 5.01, 8.73, 26.4, 73.8
TOOL_GAP = 0, 0.004, 0.013, 0.037, 0.088, 0.17, 0.36, 0.76, 2.37, 7.56, 32, 255, 3230
# Bytes of text.
PROMPT = 3, 25, 49, 69, 99, 134, 197, 247, 594, 2990, 7180, 15_700, 35_100
TEXT = 2, 2, 48, 66, 84, 106, 140, 206, 385, 906, 1480, 3370, 8570
COMMAND = 2, 68, 89, 104, 117, 136, 173, 273, 563, 1210, 2170, 5900, 17_800
OUTPUT = 2, 33, 94, 120, 165, 287, 638, 1160, 2160, 4740, 9690, 27_700, 58_600
# Counts.
CALLS_A_TURN = 1, 1, 1, 2, 3, 4, 5, 7, 11, 20, 32, 64, 117
PROGRESS_ROWS_A_CALL = 0, 0, 0, 0, 0, 0, 0, 1, 1, 3, 5, 35, 154
KILOBYTES_A_FILE = 16, 63, 105, 150, 200, 272, 357, 486, 660, 1020, 1266, 1911, 2586

WORDS = 'the session mode = self.risk(history)  # a "quoted" word\n\treturn → value' * 900


def draw(quantiles, chance=random):
    """Between two quantiles on a log scale, as the tails are heavy."""
    above = bisect(SHARES, share := chance.random())
    low, high = quantiles[above - 1 : above + 1]
    part = (share - SHARES[above - 1]) / (SHARES[above] - SHARES[above - 1])
    return low * (high / low) ** part if low else high * part


def rows(name, chance, start=None):
    """An agent that is prompted again as soon as it is done: each row, after its gap.

    They are dated from `start` on, or else as they are asked for.
    """

    def text(sizes):
        return WORDS[(at := chance.randrange(999)) : at + int(draw(sizes, chance))]

    def dated(gap, made):
        nonlocal start
        start = start and start + gap
        return gap, lambda: ids | made | {"timestamp": to_text(start or time.time())}

    ids, used = {"parentUuid": None, "sessionId": name, "gitBranch": "main"}, 22_000
    for turn in itertools.count():
        yield dated(draw(BLOCK_GAP, chance), prompt(text(PROMPT)))
        for left in reversed(range(round(draw(CALLS_A_TURN, chance)))):
            said, command, output, id = (
                text(TEXT),
                text(COMMAND),
                text(OUTPUT),
                f"{name}_{turn}_{left}",
            )
            usage = {"output_tokens": len(said + command) // 3 + 1}
            response = {"id": f"msg_{id}", "requestId": f"req_{id}", "usage": usage}
            first = call(used, content=[{"type": "text", "text": said}], **response)
            first["message"]["stop_reason"] = "tool_use" if left else "end_turn"
            yield dated(draw(RESPONSE_GAP, chance), first)
            if left:
                asked = call(used, content=tool_use(id, command=command), **response)
                yield dated(draw(BLOCK_GAP, chance), asked)
                count, gap = round(draw(PROGRESS_ROWS_A_CALL, chance)), draw(TOOL_GAP, chance)
                for _ in range(count):
                    progress = row(
                        "progress", data={"type": "bash_progress", "output": WORDS[:200]}
                    )
                    yield dated(gap / (count + 1), progress)
                result = [{"type": "tool_result", "tool_use_id": id, "content": output}]
                yield dated(gap / (count + 1), prompt(result, toolUseResult={"stdout": output}))
            used += len(said + command + output) // 3 + 40
            if used > 167_000:
                yield dated(0, boundary(preTokens=used, postTokens=9000))
                used = 35_000


def at_work(path, written):
    """An actor that writes a session at its own pace, and notes each row in `written`."""
    for gap, dated in rows(path.stem, random.Random(path.stem)):
        yield gap
        written.append(append(path, dated()))


def play(seconds, actors):
    """Each actor is a generator that does something, and yields the time until its next turn."""
    now = time.monotonic()
    end, due = now + seconds, [(now, number, actor) for number, actor in enumerate(actors)]
    while due and due[0][0] < end:
        at, number, actor = due[0]
        time.sleep(max(at - time.monotonic(), 0))
        heapq.heapreplace(due, (at + next(actor), number, actor))
    time.sleep(max(end - time.monotonic(), 0))
