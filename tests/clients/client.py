"""Reads, writes and opens a WebSocket through the proxy in $https_proxy."""

import os
import ssl
import sys
import urllib.error
import urllib.request

import websocket

site, ca = sys.argv[1:]
context = ssl.create_default_context(cafile=ca)
# Python 3.13 sets these by default.
context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN

for path, body in [("items", None), ("order", b"item=1"), ("order", b"item=2")]:
    try:
        reply = urllib.request.urlopen(f"https://{site}/{path}", body, context=context)
        print(reply.status)
    except urllib.error.HTTPError as refusal:
        print(refusal.headers["hb-reason"])

host, port = os.environ["https_proxy"].removeprefix("http://").split(":")
socket = websocket.create_connection(
    f"wss://{site}/socket",
    sslopt={"ca_certs": ca},
    http_proxy_host=host,
    http_proxy_port=port,
)
print(socket.recv())
socket.send("from Python")
print(socket.recv())
socket.close()
