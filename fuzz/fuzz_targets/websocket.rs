//! Any bytes from both ends of a WebSocket: each end gets legal frames, and the other's messages in order.
#![no_main]

use hb_fuzz::frames::messages;
use hb_fuzz::{WORLD, connected, converse, pieces};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut pieces = pieces(input);
    let Some([site, origin_says @ ..]) = pieces.next() else { return };
    let site = if site % 2 == 0 { "r.test" } else { "w.test" };
    let handshake = format!(
        "GET http://{site}/ HTTP/1.1\r\nHost: {site}\r\nUpgrade: websocket\r\nSec-WebSocket-Key: k\r\n\r\n"
    );
    let (client_says, mut heard): (Vec<_>, _) = (pieces.collect(), Vec::new());
    WORLD.seen.lock().unwrap().origin_says = origin_says.into();
    let seen = WORLD.run(async {
        let io = connected(|far| WORLD.proxy.serve(far));
        heard = converse(io, [handshake.as_bytes()].into_iter().chain(client_says.iter().copied()))
            .await;
    });
    assert!(messages(&client_says.concat(), true).0.starts_with(&seen.messages));
    let head = heard.windows(4).position(|end| end == b"\r\n\r\n").unwrap();
    let (passed, is_legal) = messages(&heard[head + 4..], false);
    assert!(is_legal && messages(origin_says, false).0.starts_with(&passed));
});
