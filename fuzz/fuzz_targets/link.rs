//! A guest that sends any frames or bytes: it opens only connections, fills no more than the windows,
//! and what a stream gives is what was sent on it.
#![no_main]

use std::collections::HashMap;

use hb_guest::downloads::Entry;
use hb_guest::link::{Link, MAX_STREAMS, Purpose, Side, Stream};
use hb_guest::message::{self, MAX_REPORT_BYTES, Report};
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

const FIRST_WINDOW: usize = 32 << 10;

/// Four bytes make a frame, so that most inputs get past the first rules. Each stream's data counts up.
fn frames(mut input: &[u8]) -> Vec<u8> {
    let (mut wire, mut sent) = (Vec::new(), HashMap::new());
    let head =
        |kind, id: u32, value: u32| [&[kind][..], &id.to_be_bytes(), &value.to_be_bytes()].concat();
    while let [kind, id, high, low, rest @ ..] = input {
        let (id, value) = (u32::from(id % 16), u32::from_be_bytes([0, 0, *high, *low]));
        input = rest;
        match kind % 16 {
            0..=2 => {
                sent.insert(id, 0_u8);
                wire.extend(head(b'd', id, value));
            }
            3..=8 => {
                let next = sent.entry(id).or_default();
                wire.extend(head(b'D', id, value));
                wire.extend((0..value).map(|_| std::mem::replace(next, next.wrapping_add(1))));
            }
            9 | 10 => wire.extend(head(b'C', id, value << (kind / 16))),
            11 => wire.extend(head(b'E', id, 0)),
            12 => wire.extend(head(b'X', id, 0)),
            13 => {
                wire.extend((0..value % 4096).flat_map(|n| head(b'p', 17 + 2 * (id << 12 | n), 0)))
            }
            // Any kind but data, whose bytes would not count up.
            14 => wire.extend(head(if *high == b'D' { 0 } else { *high }, id, (*low).into())),
            _ => return [wire, head(*high, id, value)].concat(),
        }
    }
    wire
}

/// Reads to the end, sends each part back if it `echoes`, and gives the length.
async fn drain(mut stream: Stream, echoes: bool) -> usize {
    let (mut length, mut buffer) = (0, [0; 5000]);
    while let Ok(read @ 1..) = stream.read(&mut buffer).await {
        assert!(buffer[..read].iter().zip(length..).all(|(byte, at)| *byte == at as u8));
        length += read;
        if echoes {
            let _ = stream.write_all(&buffer[..read]).await;
        }
    }
    length
}

async fn listen_to(wire: Vec<u8>, part: usize) {
    let (mut guest, pipe) = duplex(part);
    let (link, mut inbound, running) = Link::new(pipe, tokio::io::sink(), Side::Supervisor);
    let mut unread = vec![link.open(Purpose::Stdout).await.unwrap()];
    let readers = async {
        let mut readers = tokio::task::JoinSet::new();
        while let Some((purpose, stream)) = inbound.recv().await {
            match purpose {
                Purpose::Direct(port) if port % 4 == 0 => drop(stream),
                Purpose::Direct(port) if port % 4 != 1 => {
                    drop(readers.spawn(drain(stream, port % 4 == 2)))
                }
                Purpose::Direct(_) | Purpose::Proxy => unread.push(stream),
                other => panic!("the guest opened {other:?}"),
            }
        }
        readers.join_all().await
    };
    let _ = tokio::join!(running, readers, async move { guest.write_all(&wire).await });
    assert!(unread.len() <= MAX_STREAMS + 1);
    for stream in unread {
        assert!(drain(stream, false).await <= FIRST_WINDOW);
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [part, script @ ..] = input else { return };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        listen_to(frames(script), 7 + usize::from(*part).pow(2)).await;
        let framed = [&(script.len() as u32).to_be_bytes(), script].concat();
        let _ = message::receive::<Report>(&mut framed.as_slice(), MAX_REPORT_BYTES).await;
        let _ = message::receive::<Entry>(&mut framed.as_slice(), MAX_REPORT_BYTES).await;
    });
});
