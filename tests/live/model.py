"""A model that plays a script, in each of the four wire formats that the clients speak."""

import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

LAST_WORDS = "The build still fails; look at the linker flags next."
RATE_LIMIT = "Usage limit reached"  # As a step of a script, it refuses the request.
_THINKING = 0.5  # Seconds. No real model answers before a detached hook has started.
_ids = itertools.count(1)


class Use(NamedTuple):
    """A tool call. Text in place of the arguments makes it a free-form one."""

    name: str
    arguments: dict | str
    namespace: str | None = None


class Say(str):
    """As a step of a script, the model's last words."""


class Model(ThreadingHTTPServer):
    """Answers each request that offers tools with the script's next call, and then with words."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.play()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def play(self, *script):
        self._script, self.requests = list(script), []

    def next_step(self, request):
        if not request.get("tools"):  # The client wants a title or a summary.
            return None
        self.requests.append("\n".join(_strings(request)))
        time.sleep(_THINKING)
        return self._script.pop(0) if self._script else None


def _strings(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        speak = next((speak for ending, speak in _FORMATS.items() if path.endswith(ending)), None)
        if speak is None:
            return self.send_error(404)
        step = self.server.next_step(json.loads(body))
        if step == RATE_LIMIT:
            return self._refuse()
        use, words = (None, step) if isinstance(step, Say) else (step, LAST_WORDS)
        events = list(speak(use, f"call_{next(_ids)}", words))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if speak is _chat:
            self.wfile.write(b"data: [DONE]\n\n")

    def _refuse(self):
        error = {"type": "error", "error": {"type": "rate_limit_error", "message": RATE_LIMIT}}
        self.send_response(429)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(error).encode())

    def log_message(self, *args):
        pass


def _messages(use, id, words):
    if use:
        block = {"type": "tool_use", "id": id, "name": use.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(use.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": words}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": id, "type": "message", "role": "assistant", "model": "mock", "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    reason = "tool_use" if use else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def _responses(use, id, words):
    if use is None:
        content = [{"type": "output_text", "text": words}]
        item = {"type": "message", "role": "assistant", "content": content}
    elif isinstance(use.arguments, str):
        item = {"type": "custom_tool_call", "call_id": id, "name": use.name, "input": use.arguments}
    else:
        item = {"type": "function_call", "call_id": id, "name": use.name}
        item["arguments"] = json.dumps(use.arguments)
        item |= {"namespace": use.namespace} if use.namespace else {}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": id}}


def _generate_content(use, id, words):
    part = {"functionCall": {"name": use.name, "args": use.arguments}} if use else None
    content = {"role": "model", "parts": [part or {"text": words}]}
    yield {"candidates": [{"content": content, "finishReason": "STOP"}]}


def _chat(use, id, words):
    delta = {"role": "assistant", "content": "" if use else words}
    if use:
        function = {"name": use.name, "arguments": json.dumps(use.arguments)}
        delta["tool_calls"] = [{"index": 0, "id": id, "type": "function", "function": function}]
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if use else "stop"}
    chunk = {"id": id, "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    yield chunk | {"choices": [choice]}


_FORMATS = {
    "/messages": _messages,
    "/responses": _responses,
    ":streamGenerateContent": _generate_content,
    "/chat/completions": _chat,
}
