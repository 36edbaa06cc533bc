"""The origin, its certificates and files, and the cores that everything runs on."""

import os
import socket
import subprocess
import time
from pathlib import Path

GIB = 1 << 30
# The origin speaks HTTP/1.1 to `localhost` and the first of these, and HTTP/2 to the second.
HOSTS = [f"h{number}.bench.test" for number in range(1000)]
HTTP2_HOSTS = [f"two{number}.bench.test" for number in range(10)]
# A browser would put hosts that share an address and a certificate on one connection.
HTTP2_ADDRESSES = {host: f"127.0.0.{2 + number}" for number, host in enumerate(HTTP2_HOSTS)}
# A writable site, on HTTP/1.1.
API = "api.bench.test"
# The origin's addresses that close a connection after five requests, or this many idle seconds.
IMPATIENT = {"127.0.0.12": 1.0, "127.0.0.13": 0.1}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def pinned(cores: list[int], *command: str) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores)), *command]


def await_port(port: int, process: "subprocess.Popen[bytes]", address: str = "127.0.0.1") -> None:
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((address, port)) == 0:
                return
        time.sleep(0.0005)
    process.kill()
    raise SystemExit(f"This did not start to listen. Run it to see why: {process.args!r}")


class Stage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cores = sorted(os.sched_getaffinity(0))
        if len(self.cores) < 2:
            raise SystemExit("This needs two cores: one for a proxy, and one for its load.")
        self.proxy_cores, self.load_cores = self.cores[:1], self.cores[1:]
        # Squid and a sandbox give up root, and must still read and write here.
        folder.chmod(0o1777)
        self.make_certificates()
        self.make_site()
        (folder / "hosts").write_text("".join(f"127.0.0.1 {h}\n" for h in ["localhost", *HOSTS]))
        self.policy = self.fill("policy.toml")

    def __enter__(self) -> "Stage":
        listens = (f"listen {at}:443 ssl http2 backlog=4096;" for at in HTTP2_ADDRESSES.values())
        impatient = (
            f"""server {{
                listen {at}:443 ssl backlog=4096; ssl_protocols TLSv1.3;
                ssl_certificate {self.path("site.pem")};
                ssl_certificate_key {self.path("site.key")};
                keepalive_requests 5; keepalive_timeout {seconds * 1000:.0f}ms;
                add_header Requests-So-Far $connection_requests;
                location / {{ return 200 '{{"ok":true}}'; }}
            }}"""
            for at, seconds in IMPATIENT.items()
        )
        config = self.fill(
            "origin.conf", HTTP2_LISTENS="\n".join(listens), IMPATIENT_SERVERS="\n".join(impatient)
        )
        command = ["nginx", "-e", "stderr", "-c", config]
        self.origin = subprocess.Popen(pinned(self.load_cores, *command))
        await_port(443, self.origin)
        return self

    def __exit__(self, *_: object) -> None:
        self.origin.kill()
        self.origin.wait()

    def path(self, name: str) -> str:
        return str(self.folder / name)

    def fill(self, template: str, **more: int | str) -> str:
        """Writes a template of this package with its values, and gives the path."""
        text = Path(__file__).with_name(template).read_text()
        for name, value in [("FOLDER", self.folder), *more.items()]:
            text = text.replace(f"@{name}", str(value))
        (self.folder / template).write_text(text)
        return self.path(template)

    def hb_flags(self, hosts: int = 0, origin: str = "127.0.0.1", policy: str = "") -> list[str]:
        """`origin` is the address of `API`. With none, that name is left to DNS."""
        flags = ["--policy", policy or self.policy, "--state", self.path("state")]
        flags += [f"--resolve={API}={origin}"] if origin else []
        flags += [f"--resolve={host}=127.0.0.1" for host in HOSTS[:hosts]]
        flags += [f"--resolve={host}={address}" for host, address in HTTP2_ADDRESSES.items()]
        return [*flags, "--upstream-ca", self.path("ca.pem")]

    def make_certificates(self) -> None:
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        site = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false"
        site += " -addext subjectAltName=DNS:localhost,DNS:*.bench.test"
        for name, more in [("ca", ""), ("site", site)]:
            command = f"{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
            subprocess.run(command.split(), cwd=self.folder, check=True, capture_output=True)
            (self.folder / f"{name}.key").chmod(0o644)
        both = ((self.folder / name).read_text() for name in ["site.pem", "site.key"])
        (self.folder / "site-with-key.pem").write_text("".join(both))

    def make_site(self) -> None:
        site = self.folder / "site"
        site.mkdir()
        (site / "small").write_bytes(os.urandom(1024))
        with open(site / "large", "wb") as large:
            large.truncate(GIB)
        image = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><!--{}--></svg>'
        (site / "image.svg").write_text(image.format(os.urandom(5000).hex()))
        urls = (f"https://{HTTP2_HOSTS[n % 10]}/image.svg?{n}" for n in range(100))
        (site / "page.html").write_text("".join(f'<img src="{url}">' for url in urls))
