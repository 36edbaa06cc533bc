"""The clients that load a proxy. Each counts the requests that fail."""

import re
import socket
import ssl
import subprocess
from base64 import b64encode
from math import nan

from .proxies import Proxy
from .results import Results
from .stage import GIB, pinned

# The clients do not verify. The proxies do, toward the origin.
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
TLS.check_hostname, TLS.verify_mode = False, ssl.CERT_NONE

JSON_BODY = '{"item":42,"count":1,"note":"Leave it at the door, please."}'


def hey(
    proxy: Proxy, results: Results, count: int, *flags: str, host: str = "localhost",
    path: str = "/small",
) -> int:
    """Makes about `count` requests from 64 clients, and gives their number."""
    count = max(count // 64, 1) * 64
    command = ["hey", "-n", str(count), "-c", "64", *flags, *proxy.option("-x")]
    # With no name of its own, hey would put the port in its handshake's name.
    command += ["-host", host, proxy.url(path, host)]
    said = subprocess.check_output(pinned(proxy.stage.load_cores, *command), text=True)
    results.count(proxy.name, count, successes(said))
    return count


def successes(report_of_hey: str) -> int:
    good = re.search(r"\[200\]\s+(\d+) responses", report_of_hey)
    return int(good[1]) if good else 0


def curl_words(url: str, *flags: str) -> list[str]:
    shown = "%{http_code} %{size_download} %{size_upload} %{time_total}"
    quiet = ["curl", "-sk", "--http1.1", "--noproxy", "", "-o", "/dev/null"]
    return [*quiet, "-w", shown, *flags, url]


def transfer(name: str, results: Results, command: list[str]) -> float:
    """Runs curl to move a GiB, and gives the seconds that it took, or NaN if it failed."""
    said = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).stdout
    status, down, up, seconds = said.split()
    is_whole = status.startswith(b"2") and max(int(down), int(up)) == GIB
    results.count(name, 1, is_whole)
    return float(seconds) if is_whole else nan


class Connection:
    def __init__(
        self, proxy: Proxy, host: str = "localhost", source: str = "127.0.0.1", login: str = ""
    ) -> None:
        self.site = f"{host}:443"
        tcp = socket.create_connection(("127.0.0.1", proxy.port), 60, (source, 0))
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not proxy.is_reverse:
            head = f"CONNECT {self.site} HTTP/1.1\r\nHost: {self.site}\r\n"
            if login:
                head += f"Proxy-Authorization: Basic {b64encode(login.encode()).decode()}\r\n"
            tcp.sendall(f"{head}\r\n".encode())
            tcp.recv(4096)
        self.tls = TLS.wrap_socket(tcp, server_hostname=host)

    def send(self, method: str, path: str, body: str = "") -> None:
        length = f"Content-Length: {len(body)}\r\n" if body else ""
        head = f"{method} {path} HTTP/1.1\r\nHost: {self.site}\r\n{length}\r\n"
        self.tls.sendall((head + body).encode())

    def read_small(self) -> bool:
        self.send("GET", "/small")
        return self.receive_small()

    def write(self) -> str:
        """Posts a little JSON, and gives the head of the reply."""
        self.send("POST", "/api", JSON_BODY)
        reply = b""
        while not reply.rstrip().endswith(b"}") and (part := self.tls.recv(4096)):
            reply += part
        return reply.partition(b"\r\n\r\n")[0].decode()

    def receive_small(self) -> bool:
        reply = b""
        while len(reply.partition(b"\r\n\r\n")[2]) < 1024:
            part = self.tls.recv(4096)
            reply += part
            if not part or not reply.startswith(b"HTTP/1.1 200"):
                return False
        return True


def open_and_read(proxy: Proxy, results: Results, hosts: list[str]) -> list[Connection]:
    """A connection for each of `hosts`, on which one read has been made."""
    connections = []
    for number, host in enumerate(hosts):
        # One address has too few ports to find a free one quickly.
        connections.append(Connection(proxy, host, f"127.0.0.{1 + number // 4000}"))
        results.count(proxy.name, 1, connections[-1].read_small())
    return connections
