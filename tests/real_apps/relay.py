"""A TCP relay in front of an application. It records each write that arrives, and changes none."""

import hashlib
import http.client
import itertools
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

READ_METHODS = {"GET", "HEAD", "OPTIONS"}
# What stands in place of a method for a WebSocket message.
MESSAGE = "message"


@dataclass(frozen=True)
class Write:
    method: str
    # The path and the query.
    target: str
    sha256: str


class Forwarder:
    """Reads from a client, and passes on what it has read when told to."""

    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.reader = client.makefile("rb")
        self.server = server
        self.unsent = b""

    def read(self, size: int) -> bytes:
        data = self.reader.read(size)
        if len(data) < size:
            raise EOFError
        self.unsent += data
        return data

    def readline(self, limit: int = -1) -> bytes:
        line = self.reader.readline(limit)
        if not line:
            raise EOFError
        self.unsent += line
        return line

    def forward(self) -> None:
        self.server.sendall(self.unsent)
        self.unsent = b""


class Relay:
    def __init__(self, server_port: int) -> None:
        self.server_port = server_port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        self.writes: list[Write] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        threading.Thread(target=self.accept, daemon=True).start()
        with self.listener:
            yield
            self.listener.shutdown(socket.SHUT_RDWR)

    def take_writes(self) -> list[Write]:
        """The writes since the last call."""
        return [self.writes.pop(0) for _ in range(len(self.writes))]

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self.serve, args=[client], daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        with suppress(OSError), client:
            with socket.create_connection(("127.0.0.1", self.server_port)) as server:
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                responses = threading.Thread(target=copy, args=[server, client], daemon=True)
                responses.start()
                with suppress(EOFError):
                    self.relay_requests(Forwarder(client, server))
                server.shutdown(socket.SHUT_WR)
                responses.join()

    def relay_requests(self, client: Forwarder) -> None:
        while True:
            method, target, _ = client.readline().decode().split()
            headers = http.client.parse_headers(client)  # type: ignore[arg-type]
            if "transfer-encoding" in headers:
                body = read_chunks(client)
            else:
                body = client.read(int(headers.get("content-length", 0)))
            if method not in READ_METHODS:
                self.record(method, target, body)
            client.forward()
            if "upgrade" in headers:
                self.relay_messages(client, target)

    def relay_messages(self, client: Forwarder, target: str) -> None:
        message = b""
        while True:
            first, second = client.read(2)
            size = second & 0x7F
            if size >= 126:
                size = int.from_bytes(client.read(2 if size == 126 else 8), "big")
            mask = itertools.cycle(client.read(4))
            payload = bytes(byte ^ key for byte, key in zip(client.read(size), mask))
            is_last, is_control = first & 0x80, first & 0x08
            if not is_control:
                message += payload
                if is_last:
                    self.record(MESSAGE, target, message)
                    message = b""
            client.forward()

    def record(self, method: str, target: str, body: bytes) -> None:
        self.writes.append(Write(method, target, hashlib.sha256(body).hexdigest()))


def read_chunks(client: Forwarder) -> bytes:
    body = b""
    while size := int(client.readline().split(b";")[0], 16):
        body += client.read(size)
        client.readline()
    while client.readline().strip():
        pass
    return body


def copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
