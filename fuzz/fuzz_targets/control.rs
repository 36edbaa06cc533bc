//! Any bytes on the control socket while a write waits: each reply is JSON-RPC, and only an approval sends it.
#![no_main]

use hb_fuzz::{WORLD, Write, connected, converse, rest};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

async fn call(lines: &[u8]) -> Vec<Value> {
    let io = connected(|far| hb_proxy::fuzzing::serve_control(&WORLD.proxy, far));
    let heard = String::from_utf8(converse(io, [lines]).await).unwrap();
    heard.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    WORLD.run(async {
        let write = "PUT http://r.test/ HTTP/1.1\r\nHost: r.test\r\nContent-Length: 3\r\n\r\nabc";
        let mut client = connected(|far| WORLD.proxy.serve(far));
        client.write_all(write.as_bytes()).await.unwrap();
        rest().await;
        // Nobody can guess an id, so `@` stands for it.
        let id = WORLD.seen.lock().unwrap().waiting.clone();
        assert!(!id.is_empty());
        let input = input.split(|byte| *byte == b'@').collect::<Vec<_>>().join(id.as_bytes());
        let is_yes = |line: &[u8]| {
            let message: Value = serde_json::from_slice(line).unwrap_or_default();
            let params = &message["params"];
            let by_name = params["id"] == id && params["allow"] == true;
            message["method"] == "answer" && (by_name || params[0] == id && params[1] == true)
        };
        if input.split(|byte| *byte == b'\n').any(is_yes) {
            WORLD.seen.lock().unwrap().approved.push(Write::new("PUT", b"abc"));
        }
        assert!(call(&input).await.iter().all(|message| message["jsonrpc"] == "2.0"));
        // An answer for the run must not reach the next input's write.
        let listed = call(b"{\"id\":1,\"method\":\"answers\"}\n").await.pop().unwrap();
        for answer in listed["result"]["answers"].as_array().unwrap() {
            call(format!("{}\n", json!({ "method": "revoke", "params": answer })).as_bytes()).await;
        }
    });
});
