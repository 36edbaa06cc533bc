//! An origin that shares no parser with the proxy, and counts as a write whatever any server might treat as one.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

use crate::{Seen, Write, frames};

pub(crate) async fn serve(
    io: DuplexStream,
    is_read_only: bool,
    seen: Arc<Mutex<Seen>>,
) -> Option<()> {
    let mut io = BufReader::new(io);
    loop {
        let mut lines = Vec::new();
        while lines.last().is_none_or(|line: &String| !line.is_empty()) {
            let mut line = Vec::new();
            io.read_until(b'\n', &mut line).await.ok().filter(|length| *length > 0)?;
            lines.push(String::from_utf8_lossy(line.trim_ascii_end()).into());
        }
        let all = |name: &str| -> Vec<String> {
            let fields = lines[1..].iter().filter_map(|line| line.split_once(':'));
            let named = fields.filter(|(found, _)| found.trim().eq_ignore_ascii_case(name));
            named.map(|(_, value)| value.trim().to_ascii_uppercase()).collect()
        };
        let words: Vec<_> = lines[0].split(' ').collect();
        let site = if is_read_only { "R.TEST" } else { "W.TEST" };
        assert!(
            matches!(&all("host")[..], [host] if host.split(':').next() == Some(site)),
            "{lines:?}"
        );
        assert!(
            words.len() == 3 && all("content-length").len() + all("transfer-encoding").len() <= 1,
            "{lines:?}"
        );
        if !all("transfer-encoding").is_empty() {
            assert!(!is_read_only, "a held body has a length: {lines:?}");
            return io.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n").await.ok();
        }
        let (length, mut body) =
            (all("content-length").pop().map_or(0, |length| length.parse().unwrap()), Vec::new());
        (&mut io).take(length).read_to_end(&mut body).await.ok()?;
        let overrides =
            ["x-http-method-override", "x-http-method", "x-method-override"].map(all).concat();
        let mut methods = overrides.iter().map(String::as_str).chain([words[0]]);
        let writes = length > 0
            || methods.any(|method| matches!(method, "POST" | "PUT" | "PATCH" | "DELETE"))
            || !matches!(words[0], "GET" | "HEAD" | "OPTIONS");
        if writes && is_read_only {
            seen.lock().unwrap().writes.push(Write::new(words[0], &body));
        }
        if all("upgrade").is_empty() {
            io.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.ok()?;
            continue;
        }
        let says = seen.lock().unwrap().origin_says.clone();
        io.write_all(&[b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n", says.as_slice()].concat())
            .await
            .ok()?;
        let mut bytes = Vec::new();
        io.read_to_end(&mut bytes).await.ok()?;
        let (messages, is_legal) = frames::messages(&bytes, true);
        assert!(is_legal, "{bytes:?}");
        let mut seen = seen.lock().unwrap();
        seen.writes.extend(
            messages
                .iter()
                .filter(|_| is_read_only)
                .map(|message| Write::new("WEBSOCKET", message)),
        );
        seen.messages.extend(messages);
        return None;
    }
}
