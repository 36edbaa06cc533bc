#!/usr/bin/python3
"""Stands in for bwrap, and acts as a guest that has been taken over. The file `act` says how."""

import json
import os
import struct
import sys
import threading
import time

CONTROL = 0


def frame(kind, stream, value=0):
    return kind + struct.pack(">II", stream, value)


def report(message):
    text = json.dumps(message).encode()
    return frame(b"D", CONTROL, len(text) + 4) + struct.pack(">I", len(text)) + text


def send(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def tiny_frames():
    # Each stream asks for more than it lets come, so the proxy stops reading it.
    request = b"GET /nothing HTTP/1.1\r\nHost: a.test\r\n\r\n" * 800
    for stream in range(1, 400, 2):
        head = frame(b"D", stream, 1)
        send(frame(b"p", stream) + b"".join(head + bytes([byte]) for byte in request))
    send(frame(b"D", 4, 5) + b"sent\n")


def drain():
    while os.read(0, 65536):
        pass


os.write(int(sys.argv[sys.argv.index("--info-fd") + 1]), b'{"child-pid": %d}' % os.getpid())
os.read(0, 65536)
threading.Thread(target=drain, daemon=True).start()
send(report("Started"))
with open("act") as act:
    {
        "garbage": lambda: send(b"\xff" * 64),
        "huge frame": lambda: send(frame(b"D", CONTROL, 1 << 31)),
        "huge message": lambda: send(frame(b"D", CONTROL, 4) + b"\xff" * 4),
        "many streams": lambda: send(b"".join(frame(b"p", n) for n in range(1, 9999, 2))),
        "stream of the caller's": lambda: send(frame(b"x", 1)),
        "tiny frames": tiny_frames,
    }[act.read()]()
time.sleep(60)
