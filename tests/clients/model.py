"""A stand-in for the Messages API: model.py KEY [PEM], with a JSON list of turns on stdin.

It checks each request against the `anthropic` package's types and the API's other rules, and
replays the turns. It prints its URL, and then a line for each request, as the model would read it.
With a file that has a certificate and its key, it speaks TLS.

A turn has `says` (texts, and calls as [name, input]), and may have `usage`, `stop`, `details` and
`delay`. One with `status`, and perhaps `headers` and `error`, is an error. In an input, "@words" is
the ref on the latest line of a result that has those words. A turn with `until` takes screenshots
until one has those words, each after the calls in its `tries`.
"""

import base64
import collections.abc
import hashlib
import json
import re
import ssl
import struct
import sys
import time
import types
import typing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import typing_extensions
from anthropic._constants import ANTHROPIC_API_VERSION
from anthropic.lib.tools._toolsets._computer_registry import COMPUTER_MEMBERS
from anthropic.lib.tools._toolsets._registry import BROWSER_MEMBERS, STATE_ONLY_MEMBERS
from anthropic.types.anthropic_beta_param import AnthropicBetaParam
from anthropic.types.beta import BetaMessage
from anthropic.types.beta.message_create_params import MessageCreateParamsNonStreaming

TURNS = json.loads(sys.stdin.readline())
BETAS = typing.get_args(typing.get_args(AnthropicBetaParam)[1])
NOTES_AS_THINKING = ("claude-sonnet-5-5", "claude-opus-5-5", "claude-fable-5-2")
CACHE = set()
HINTS = {}


def check(value, kind, place):
    """Unlike pydantic, this refuses a key that the type lacks."""
    origin, inner = typing_extensions.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        faults = []
        for option in inner:
            try:
                return check(value, option, place)
            except AssertionError as fault:
                faults.append(str(fault))
        raise AssertionError(max(faults, key=lambda fault: len(fault.split(":")[0])))
    if typing_extensions.is_typeddict(kind):
        assert isinstance(value, dict), f"{place}: no object"
        if kind not in HINTS:
            HINTS[kind] = typing_extensions.get_type_hints(kind, include_extras=True)
        for key, hint in sorted(HINTS[kind].items(), key=lambda pair: pair[0] != "type"):
            if key in value:
                check(value[key], hint, place if key == "type" else f"{place}.{key}")
            else:
                assert "Required[" not in str(hint).split("[")[0] + "[", f"{place}: no {key}"
        assert set(value) <= set(HINTS[kind]), f"{place}.: unknown keys in {list(value)}"
    elif origin in (typing_extensions.Required, typing_extensions.Annotated):
        check(value, inner[0], place)
    elif origin in (typing.Literal, typing_extensions.Literal):
        assert value in inner, f"{place}: {value!r} is none of {inner}"
    elif origin in (list, collections.abc.Iterable):
        assert isinstance(value, list), f"{place}: no list"
        for at, item in enumerate(value):
            check(item, inner[0], f"{place}.{at}")
    else:
        assert isinstance(value, origin or kind), f"{place}: no {kind}"


def blocks(content):
    for block in content:
        yield block
        if block["type"] == "tool_result":
            yield from block["content"]


def all_blocks(request):
    return [block for message in request["messages"] for block in blocks(message["content"])]


def shows_notes(request):
    return request.get("thinking", {}).get("display") == "updates"


def with_results_cleared(request):
    request = json.loads(json.dumps(request))
    for edit in request.get("context_management", {}).get("edits", []):
        assert edit["trigger"]["type"] == "tool_uses"
        names = {it["id"]: it["name"] for it in all_blocks(request) if it["type"] == "tool_use"}
        results = [it for it in all_blocks(request) if it["type"] == "tool_result"]
        if len(results) > edit["trigger"]["value"]:
            excluded = edit["exclude_tools"]
            results = [it for it in results if names[it["tool_use_id"]] not in excluded]
            for result in results[: -edit["keep"]["value"]]:
                result["content"] = [{"type": "text", "text": "[cleared]"}]
    return request


def size_of(image):
    jpeg, at = base64.b64decode(image["source"]["data"]), 2
    assert image["source"]["media_type"] == "image/jpeg" and jpeg[:2] == b"\xff\xd8"
    while jpeg[at + 1] not in (0xC0, 0xC2):
        at += 2 + struct.unpack_from(">H", jpeg, at + 2)[0]
    return struct.unpack_from(">HH", jpeg, at + 5)[::-1]


def prefix(request, count):
    """A hash of all before the message `count`, wherever the cache is marked."""
    text = json.dumps([request["tools"], request["system"], request["messages"][:count]])
    text = re.sub(r'"cache_control": \{[^}]*\}, ', "", text)
    return hashlib.sha256(text.encode()).hexdigest()


def check_result(call, result):
    assert result.get("toolset_name") == call.get("toolset_name"), "toolset_name is not echoed"
    states = [block for block in result["content"] if block["type"] == "browser_state"]
    may_have = call.get("toolset_name") == "browser" and not result.get("is_error")
    assert len(states) <= may_have, "a browser_state is out of place"
    if may_have and call["name"] in STATE_ONLY_MEMBERS:
        assert len(states) == len(result["content"]) == 1, "a tab member gives only the state"
    for state in states:
        ids = [tab["tab_id"] for tab in state["tabs"]]
        assert sum(tab.get("active", False) for tab in state["tabs"]) == bool(ids)
        assert state.get("state_changes") != [] and len(set(ids)) == len(ids)
        assert all(change["tab_id"] in ids for change in state.get("state_changes", []))
        if call["name"] == "new_tab":
            active = [tab["tab_id"] for tab in state["tabs"] if tab.get("active")]
            assert [it["tab_id"] for it in state["state_changes"]] == active, "not one new tab"


def check_request(headers, request):
    assert headers["authorization"] == f"Bearer {sys.argv[1]}", "the key is wrong"
    assert "x-api-key" not in headers, "two headers have a key"
    assert headers["anthropic-version"] == ANTHROPIC_API_VERSION
    betas = headers.get("anthropic-beta", "").split(",")
    assert all(beta in BETAS for beta in betas), betas
    check(request, MessageCreateParamsNonStreaming, "request")
    binding = request.get("thinking", {}).get("block_binding", {})
    assert not binding or "thinking-binding-controls-2026-08-01" in betas
    assert "context_management" not in request or "context-management-2025-06-27" in betas
    assert not shows_notes(request) or "thinking-display-updates-2026-08-18" in betas
    assert request["max_tokens"] <= 21_333, "so long a reply must be streamed"
    assert sum(block["type"] == "image" for block in all_blocks(request)) <= 100, "many pictures"
    assert json.dumps(request).count('"cache_control":') <= 4, "too many cache marks"
    calls = []
    for at, message in enumerate(request["messages"]):
        results = [block for block in message["content"] if block["type"] == "tool_result"]
        assert [it["tool_use_id"] for it in results] == [it["id"] for it in calls], "results"
        for call, result in zip(calls, results):
            check_result(call, result)
        assert message["content"][-1]["type"] != "thinking", "a message ends in thinking"
        calls = [block for block in message["content"] if block["type"] == "tool_use"]
        for block in blocks(message["content"]):
            assert block["type"] != "text" or block["text"].strip(), "an empty text"
            assert block["type"] != "image" or max(size_of(block)) <= 1568, "too large a picture"
            if block["type"] == "thinking" and block["signature"] != prefix(request, at):
                assert binding.get("prefix_mismatch_behavior") == "drop_block", "stale thinking"
    assert request["messages"][-1]["role"] == "user" and not calls


def use_cache(request):
    """How many messages an earlier request has left there. Each mark looks 20 blocks back."""
    messages, found = request["messages"], 0
    marks = [at + 1 for at, it in enumerate(messages) if "cache_control" in it["content"][-1]]
    for mark in marks:
        near = [n for n in range(mark + 1) if sum(len(m["content"]) for m in messages[n:mark]) < 20]
        found = max([found] + [count for count in near if prefix(request, count) in CACHE])
    CACHE.update(prefix(request, mark) for mark in marks)
    return found


def with_refs(value, request):
    if isinstance(value, dict):
        return {key: with_refs(inner, request) for key, inner in value.items()}
    if not (isinstance(value, str) and value.startswith("@")):
        return value
    lines = [line for block in all_blocks(request) for line in block.get("text", "").splitlines()]
    found = [line for line in lines if value[1:] in line and "[ref=" in line]
    assert found, f"no result has a ref for {value}"
    return re.search(r"\[ref=(\w+)\]", found[-1])[1]


def next_turn(request):
    while TURNS and "until" in TURNS[0]:
        last = [it.get("text", "") for it in blocks(request["messages"][-1]["content"])]
        if TURNS[0]["until"] not in "".join(last):
            return {"says": [*TURNS[0].get("tries", []), ["screenshot", {}]]}
        TURNS.pop(0)
    assert TURNS, "the script has ended"
    return TURNS.pop(0)


def reply_to(request, turn):
    count = len(request["messages"])
    content = [{"type": "thinking", "thinking": "", "signature": prefix(request, count)}]
    for at, said in enumerate(turn["says"]):
        is_note = at + 1 < len(turn["says"]) and not isinstance(turn["says"][-1], str)
        if isinstance(said, str) and is_note and request["model"] in NOTES_AS_THINKING:
            content.append({**content[0], "thinking": said if shows_notes(request) else ""})
            continue
        if isinstance(said, str):
            content.append({"type": "text", "text": said})
            continue
        call = {"type": "tool_use", "id": f"toolu_{count}_{at}", "name": said[0]}
        call["input"] = with_refs(said[1], request)
        toolset = request["tools"][0].get("type", "").split("_")[0]
        members = {"browser": BROWSER_MEMBERS, "computer": COMPUTER_MEMBERS}.get(toolset, {})
        if said[0] in members:
            members[said[0]].input.model_validate(call["input"])
            call["toolset_name"] = toolset
        content.append(call)
    stop = turn.get("stop", "tool_use" if content[-1]["type"] == "tool_use" else "end_turn")
    usage = turn.get("usage", {"input_tokens": 1000, "output_tokens": 100})
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"]}
    message = {**head, "content": content, "stop_reason": stop, "usage": usage}
    message["stop_details"] = turn.get("details")
    return message if "usage" in turn else BetaMessage.model_validate(message) and message


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        seen, turn = {"time": time.monotonic(), "headers": dict(self.headers)}, {}
        try:
            assert self.path == "/v1/messages", self.path
            check_request(self.headers, request)
            sent, request = request, with_results_cleared(request)
            seen["stale"] = any(
                block["type"] == "thinking" and block["signature"] != prefix(sent, at)
                for at, message in enumerate(sent["messages"])
                for block in message["content"]
            )
            turn, seen["cached"] = next_turn(request), use_cache(request)
            status = turn.get("status", 200)
            error = turn.get("error", {"message": f"no, {self.headers['authorization']}"})
            reply = reply_to(sent, turn) if status == 200 else {"type": "error", "error": error}
            for block in all_blocks(request):
                if block["type"] == "image":
                    seen["picture"] = block["source"]["data"]
                    block["source"] = size_of(block)
        except Exception as fault:
            seen["fault"] = repr(fault)
            status, reply = 400, {"type": "error", "error": {"message": repr(fault)}}
        print(json.dumps({**seen, **request}), flush=True)
        time.sleep(turn.get("delay", 0))
        self.send_response(status)
        for name, value in turn.get("headers", {}).items():
            self.send_header(name, value)
        body = json.dumps(reply).encode()
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if sys.argv[2:]:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sys.argv[2])
    server.socket = tls.wrap_socket(server.socket, server_side=True)
print(f"{'https' if sys.argv[2:] else 'http'}://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
