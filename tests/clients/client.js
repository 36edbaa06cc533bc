// Reads and writes over HTTP/2, through the proxy in $https_proxy.
"use strict";

const { once } = require("events");
const http = require("http");
const http2 = require("http2");

async function main(site) {
  const connecting = http.request(process.env.https_proxy, { method: "CONNECT", path: site });
  const [, socket] = await once(connecting.end(), "connect");
  const session = http2.connect(`https://${site}`, { socket });
  for (const [path, body] of [["/items"], ["/order", "item=1"], ["/order", "item=2"]]) {
    const stream = session.request({ ":method": body ? "POST" : "GET", ":path": path });
    const [headers] = await once(stream.end(body).resume(), "response");
    console.log(String(headers["hb-reason"] || headers[":status"]));
  }
  session.close();
}

main(process.argv[2]);
