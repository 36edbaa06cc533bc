"""Keeps many connections to the proxy open at once, some with a reply that is never read."""

import os
import resource
import socket
import sys

site, count = sys.argv[1], int(sys.argv[2])
resource.setrlimit(resource.RLIMIT_NOFILE, (count + 100, count + 100))
host, port = os.environ["http_proxy"].removeprefix("http://").split(":")


def ask(connection, path):
    connection.sendall(f"GET http://{site}{path} HTTP/1.1\r\nHost: {site}\r\n\r\n".encode())


def count_served(batch):
    for connection in batch:
        ask(connection, "/items")
    return sum(any(b"teapot" in line for line in each.makefile("rb")) for each in batch)


connections = [socket.create_connection((host, int(port))) for _ in range(count)]
for stalled in connections[:4]:
    ask(stalled, "/bytes?50000000")
batches = (connections[start:start + 20] for start in range(4, count, 20))
print(sum(map(count_served, batches)), file=sys.stderr)
