// Does what real pages do all at once: other hosts, beacons, a ping, a WebSocket and a read.
"use strict";

for (let host = 0; host < 30; host++) {
  new Image().src = `https://cdn${host}.test/logo.png`;
}
for (let beacon = 0; beacon < 250; beacon++) {
  navigator.sendBeacon(`/collect?n=${beacon}`, "seen");
}
document.querySelector("a").click();

const socket = new WebSocket(`wss://${location.host}/socket`);
socket.addEventListener("open", () => socket.send("from the page"));
socket.addEventListener("message", (event) => {
  fetch(`/items?heard=${encodeURIComponent(event.data)}`);
});
