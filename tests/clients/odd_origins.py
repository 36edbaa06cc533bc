"""Origin servers that break the rules in ways that real ones do. All listen on loopback.

It prints one line of JSON with each origin's URL, and then a line for each request that one gets.
Each page loads /seen/NAME from the origin `index`, whose own page has a frame for each of the
others. `ca.pem` and `own.pem` are the certificates for a client to trust.
"""

import json
import socket
import ssl
import struct
import subprocess
import sys
import threading
from pathlib import Path

URLS = {}
HTML = b"Content-Type: text/html\r\n"
OK = b"HTTP/1.1 200 OK\r\n" + HTML
LENGTH = b"Content-Length: SIZE\r\n\r\nPAGE"
CHUNKS = b"\r\nHEX\r\nPAGE\r\n0\r\n\r\n"

REPLIES = {
    "usual": OK + LENGTH,
    "identity": OK + b"Transfer-Encoding: identity\r\n" + LENGTH,
    "identity-until-closed": OK + b"Transfer-Encoding: identity\r\n\r\nPAGE",
    "unknown-coding": OK + b"Transfer-Encoding: binary\r\n" + LENGTH,
    "chunked-twice": OK + b"Transfer-Encoding: chunked\r\n" * 2 + CHUNKS,
    "chunked-and-length": OK + b"Content-Length: 1\r\nTransfer-Encoding: Chunked\r\n" + CHUNKS,
    "chunked-in-1.0": b"HTTP/1.0 200 OK\r\n" + HTML + b"Transfer-Encoding: chunked\r\n\r\nPAGE",
    "padded-chunks": OK + b"Transfer-Encoding: chunked\r\n\r\nHEX  \r\nPAGE\r\n0;a=b\r\n\r\n",
    "length-in-words": OK + b"Content-Length: unknown\r\n\r\nPAGE",
    "negative-length": OK + b"Content-Length: -1\r\n\r\nPAGE",
    "more-than-its-length": OK + LENGTH + b"\r\n",
    "line-break-first": b"\r\n" + OK + LENGTH,
    "bare-line-feeds": b"HTTP/1.1 200 OK\nContent-Type: text/html\n\nPAGE",
    "lower-case": b"http/1.1 200 ok\r\n" + HTML + LENGTH,
    "version-2.0": b"HTTP/2.0 200 OK\r\n" + HTML + LENGTH,
    "no-version": b"HTTP 200 OK\r\n" + HTML + LENGTH,
    "no-code": b"HTTP/1.1\r\n" + HTML + LENGTH,
    "wide-spaces": b"HTTP/1.1  200  Fin\xe9\r\n" + HTML + LENGTH,
    "code-999": b"HTTP/1.1 999 Denied\r\n" + HTML + LENGTH,
    "early-hints": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\n" + OK + LENGTH,
    "odd-headers": OK + b"A b: c\r\nno colon\r\n: d\r\nE: \x01\xff\r\nF : g\r\n h\r\n" + LENGTH,
    "many-headers": OK + b"".join(b"X-%d: a\r\n" % n for n in range(600)) + LENGTH,
    "long-header": OK + b"X: " + b"a" * 200_000 + b"\r\n" + LENGTH,
    "two-lengths": OK + b"Content-Length: 1\r\n" + LENGTH,
    "two-lengths-one-odd": OK + b"Content-Length: 1\r\nContent-Length: +SIZE\r\n\r\nPAGE",
    "folded-coding": OK + b"Transfer-Encoding:\r\n chunked\r\n" + CHUNKS,
    "folded-length": OK + b"Content-Length:\r\n SIZE\r\n\r\nPAGE",
    "no-head": b"PAGE",
}


def page(name):
    return f'<script src="{URLS["index"]}seen/{name}"></script>'.encode()


def read_request(name, client):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += read(client, 1)
    lines = head.decode().split("\r\n")
    for line in lines:
        if line.lower().startswith("content-length:"):
            read(client, int(line.split(":")[1]))
    log(name, " ".join(lines).strip())
    return lines[0].split()[1]


def read(client, size):
    data = b""
    while len(data) < size:
        more = client.recv(size - len(data))
        if not more:
            raise EOFError
        data += more
    return data


def log(name, request):
    sys.stdout.write(f"{name}: {request}\n")
    sys.stdout.flush()


def replying(reply):
    def answer(name, client):
        read_request(name, client)
        body = page(name)
        filled = reply.replace(b"SIZE", b"%d" % len(body)).replace(b"HEX", b"%x" % len(body))
        client.sendall(filled.replace(b"PAGE", body))

    return answer


USUAL = replying(OK + b"Connection: close\r\n" + LENGTH)


def frame(kind, flags, stream, payload):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def in_http2(reply):
    """`reply` makes the frames for a stream. Over HTTP/1.1 the origin is a usual one."""

    def answer(name, client):
        if client.selected_alpn_protocol() != "h2":
            return USUAL(name, client)
        read(client, 24)
        client.sendall(frame(4, 0, 0, b"") + frame(4, 1, 0, b""))
        while True:
            size, kind, _, stream = struct.unpack(">IBBI", b"\0" + read(client, 9))
            read(client, size)
            if kind == 1:
                log(name, "HTTP/2")
                client.sendall(reply(name, stream))

    return answer


def with_connection_header(name, stream):
    fields = [(b"content-type", b"text/html"), (b"connection", b"keep-alive")]
    block = b"\x88" + b"".join(bytes([0, len(k)]) + k + bytes([len(v)]) + v for k, v in fields)
    return frame(1, 4, stream, block) + frame(0, 1, stream, page(name))


def index(name, client):
    path = read_request(name, client)
    frames = "".join(f'<iframe src="{url}"></iframe>' for key, url in URLS.items() if key != name)
    status, body = "200 OK", b""
    if path == "/":
        body = frames.encode()
    elif path == "/moved":
        status = "302 Found\r\nLocation: /middle.der"
    elif path.endswith((".der", ".p7c")):
        body = Path(path[1:]).read_bytes()
    head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n"
    client.sendall(head.encode() + HTML * (path == "/") + b"\r\n" + body)


def serve(name, answer, tls=None):
    listener = socket.create_server(("127.0.0.1", 0))
    URLS[name] = f"http{'s' if tls else ''}://localhost:{listener.getsockname()[1]}/"

    def handle(client):
        try:
            # Closing sends no close_notify.
            with tls.wrap_socket(client, server_side=True) if tls else client as opened:
                answer(name, opened)
        except (OSError, EOFError):
            pass

    def accept():
        while True:
            threading.Thread(target=handle, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def openssl(command):
    subprocess.run(["openssl", *command.split()], check=True, capture_output=True)


def certify(name, issuer=None, *extensions):
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    signer = f"-CA {issuer}.pem -CAkey {issuer}.key" if issuer else ""
    added = " ".join(f"-addext {extension}" for extension in extensions)
    openssl(f"{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {signer} {added}")
    openssl(f"x509 -in {name}.pem -outform der -out {name}.der")


def context(name, http2=False, ciphers=None, verify=ssl.CERT_NONE):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{name}.pem", f"{name}.key")
    tls.set_alpn_protocols(["h2"] * http2 + ["http/1.1"])
    if ciphers:
        tls.maximum_version = ssl.TLSVersion.TLSv1_2
        tls.set_ciphers(ciphers)
    tls.load_verify_locations("ca.pem")
    tls.verify_mode = verify
    return tls


def serve_certificates():
    names = "subjectAltName=DNS:localhost"
    server = (names, "basicConstraints=CA:FALSE")
    certify("ca")
    certify("middle", "ca")
    certify("stranger")
    certify("lower", "middle", f"authorityInfoAccess=caIssuers;URI:{URLS['index']}middle.der")
    certify("site", "ca", *server)
    openssl("crl2pkcs7 -nocrl -certfile middle.pem -outform der -out middle.p7c")
    for name, issuer, url in [
        ("no-intermediate", "middle", URLS["index"] + "middle.der"),
        ("intermediate-in-a-bundle", "middle", URLS["index"] + "middle.p7c"),
        ("intermediate-moved", "middle", URLS["index"] + "moved"),
        ("no-intermediates", "lower", URLS["index"] + "lower.der"),
        ("fetchable-root", "stranger", URLS["index"] + "stranger.der"),
    ]:
        certify(name, issuer, *server, f"authorityInfoAccess=caIssuers;URI:{url}")
        serve(name, USUAL, context(name))
    for name in ["own", "another-self-signed"]:
        certify(name, None, names)
        serve(name, USUAL, context(name))
    certify("signed-by-a-server", "own", *server)
    serve("signed-by-a-server", USUAL, context("signed-by-a-server"))
    certify("another-name", "ca", "subjectAltName=DNS:other.test", server[1])
    serve("another-name", USUAL, context("another-name"))


def serve_tls():
    serve("usual-tls", USUAL, context("site"))
    serve("no-close-notify", replying(OK + b"\r\nPAGE"), context("site"))
    serve("old-ciphers", USUAL, context("site", ciphers="ECDHE-ECDSA-AES128-SHA"))
    serve("client-certificate", USUAL, context("site", verify=ssl.CERT_REQUIRED))
    in_tls12 = context("site", ciphers="ECDHE+AESGCM", verify=ssl.CERT_REQUIRED)
    serve("client-certificate-in-1.2", USUAL, in_tls12)
    serve("optional-client-certificate", USUAL, context("site", verify=ssl.CERT_OPTIONAL))
    serve("optional-and-no-head", replying(b"PAGE"), context("site", verify=ssl.CERT_OPTIONAL))
    for name, reply in {
        "http1-required": lambda _, stream: frame(3, 0, stream, struct.pack(">I", 13)),
        "http1-required-of-all": lambda *_: frame(7, 0, 0, struct.pack(">II", 0, 13)),
        "connection-in-http2": with_connection_header,
    }.items():
        serve(name, in_http2(reply), context("site", http2=True))


serve("index", index)
for case, odd_reply in REPLIES.items():
    serve(case, replying(odd_reply))
serve_certificates()
serve_tls()
print(json.dumps(URLS), flush=True)
sys.stdin.read()
