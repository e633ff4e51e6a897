"""OpenAI's Responses API."""

import json

from tests.rig.api.exchange import REASONING, Request, text_of


def read(path, body):
    items = body["input"]
    to_agent = (i for i in items if i.get("role") == "user" or i.get("type") == "agent_message")
    said = [text_of(item.get("content")) for item in to_agent]
    is_title = "format" in (body.get("text") or {})
    return Request(body["model"], items, said, is_title, body.get("stream"))


def stream(answer):
    head, usage = {"id": f"resp_{answer.number}"}, answer.usage
    yield "response.created", {"response": head}
    for id, tool, input in answer.calls("call"):
        namespace, _, name = tool.rpartition(".")
        item = {"call_id": id, "name": name, "namespace": namespace or None}
        if isinstance(input, str):
            item |= {"type": "custom_tool_call", "input": input}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(input)}
        yield "response.output_item.done", {"item": item}
    if not answer.step.tools:
        content = [{"type": "output_text", "text": answer.step.text}]
        item = {"type": "message", "role": "assistant", "content": content}
        yield "response.output_item.done", {"item": item}
    counts = {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cache_read},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": REASONING},
        "total_tokens": sum(usage),
    }
    yield "response.completed", {"response": {**head, "usage": counts}}
