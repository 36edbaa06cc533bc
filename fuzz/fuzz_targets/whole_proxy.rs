//! Any bytes from a client, to a whole proxy: no write reaches a read-only site without its own approval.
#![no_main]

use hb_fuzz::{WORLD, connected, converse, pieces};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let proxy = &WORLD.proxy;
    WORLD.run(async {
        let io = connected(|far| match input {
            _ if input.starts_with(b"PRI") => hb_proxy::fuzzing::serve_http2(proxy, far),
            _ if input.starts_with(b"\r\n") => proxy.serve_direct(far, 80),
            _ => proxy.serve(far),
        });
        converse(io, pieces(input)).await;
    });
});
