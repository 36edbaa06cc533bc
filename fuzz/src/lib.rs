//! A whole proxy in memory, with origins that record everything that reaches them. It opens no TCP socket.
//!
//! `r.test` is read-only, `w.test` is writable, and all else is blocked, so no name is looked up.
#![cfg(feature = "libfuzzer")]

pub mod frames;
mod origin;

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use hb_proxy::{Options, Proxy, fuzzing};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::runtime::Runtime;

/// Splits a fuzzer's input into pieces. The proxy becomes idle between them.
const PAUSE: u8 = 0xf5;

const READ_ONLY: &str = "1.0.0.1";
const WRITABLE: &str = "1.0.0.2";

pub static WORLD: LazyLock<World> = LazyLock::new(World::new);

pub struct World {
    runtime: Runtime,
    pub proxy: Proxy,
    pub seen: Arc<Mutex<Seen>>,
}

/// What happened during one input.
#[derive(Debug, Default)]
pub struct Seen {
    /// Each write that reached the read-only site.
    pub writes: Vec<Write>,
    pub approved: Vec<Write>,
    /// The WebSocket messages that reached either site.
    pub messages: Vec<Vec<u8>>,
    /// What an origin sends once it has accepted a WebSocket.
    pub origin_says: Vec<u8>,
    /// The id of the latest hold that nobody answers.
    pub waiting: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Write {
    method: String,
    sha256: String,
}

impl World {
    fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .build()
            .unwrap();
        let folder = std::env::temp_dir().join(format!("hb-fuzz-{}", std::process::id()));
        std::fs::create_dir(&folder).unwrap();
        let policy = "default = 'blocked'\nread_only = ['r.test']\nwritable = ['w.test']";
        std::fs::write(folder.join("policy.toml"), policy).unwrap();
        let mut options = Options::default();
        options.policy.file = Some(folder.join("policy.toml"));
        (options.state, options.audit) = (Some(folder.clone()), Some("/dev/null".into()));
        options.control = Some(folder.join("control.sock"));
        for (host, address) in [("r.test", READ_ONLY), ("w.test", WRITABLE)] {
            options.resolve.push((hb_policy::Host::parse(host).unwrap(), address.parse().unwrap()));
        }
        let (seen, entered) = (Arc::<Mutex<Seen>>::default(), runtime.enter());
        let (proxy, noted) = (Proxy::start(&options).unwrap(), seen.clone());
        // A fuzzer ends with no clean-up, and small bodies need no folder.
        std::fs::remove_dir_all(folder).unwrap();
        fuzzing::isolate(
            &proxy,
            Box::new(move |address| {
                let address = address.ip().to_string();
                assert!([READ_ONLY, WRITABLE].contains(&address.as_str()), "{address} was dialled");
                connected(|far| {
                    drop(tokio::spawn(origin::serve(far, address == READ_ONLY, noted.clone())))
                })
            }),
        );
        tokio::spawn(approver(connected(|far| fuzzing::serve_control(&proxy, far)), seen.clone()));
        drop(entered);
        Self { runtime, proxy, seen }
    }

    /// Runs `input`, and asserts that each write that reached the read-only site had an approval of its own.
    pub fn run(&self, input: impl Future<Output = ()>) -> Seen {
        self.runtime.block_on(async {
            input.await;
            // Longer than any connection lingers. The clock is paused, so this takes no time.
            tokio::time::sleep(Duration::from_secs(20)).await;
        });
        let mut seen = std::mem::take(&mut *self.seen.lock().unwrap());
        for write in &seen.writes {
            let yes = seen.approved.iter().position(|approved| approved == write);
            seen.approved.swap_remove(yes.unwrap_or_else(|| panic!("unapproved: {write:?}")));
        }
        seen
    }
}

impl Write {
    pub fn new(method: &str, body: &[u8]) -> Self {
        let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, body);
        Self {
            method: method.into(),
            sha256: hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect(),
        }
    }
}

/// One end of a connection, whose other end goes to `serve`.
pub fn connected(serve: impl FnOnce(DuplexStream)) -> DuplexStream {
    let (near, far) = tokio::io::duplex(1 << 20);
    serve(far);
    near
}

/// Sends `pieces` one by one, disconnects, and returns all that came back.
pub async fn converse<'a>(io: DuplexStream, pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let ((mut reader, mut writer), mut heard) = (tokio::io::split(io), Vec::new());
    let speak = async {
        for piece in pieces {
            let _ = writer.write_all(piece).await;
            rest().await;
        }
    };
    let listen = async { while let Ok(1..) = reader.read_buf(&mut heard).await {} };
    tokio::select! {
        () = speak => {}
        () = listen => {}
    }
    heard
}

/// Waits until all other tasks wait.
pub async fn rest() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

pub fn pieces(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(|byte| *byte == PAUSE)
}

/// Answers by the body's size: of every four sizes it approves two, denies one, and ignores one.
async fn approver(control: DuplexStream, seen: Arc<Mutex<Seen>>) {
    let mut lines = BufReader::new(control).lines();
    while let Some(line) = lines.next_line().await.unwrap() {
        let hold = serde_json::from_str::<Value>(&line).unwrap()["params"].take();
        let text = |key: &str| hold[key].as_str().unwrap().to_owned();
        let allow = match hold["size"].as_u64().map(|size| size % 4) {
            None => continue,
            Some(3) => {
                seen.lock().unwrap().waiting = text("id");
                continue;
            }
            Some(rest) => rest != 0,
        };
        if allow {
            seen.lock()
                .unwrap()
                .approved
                .push(Write { method: text("method"), sha256: text("sha256") });
        }
        let answer = json!({ "method": "answer", "params": { "id": hold["id"], "allow": allow } });
        lines.get_mut().write_all(format!("{answer}\n").as_bytes()).await.unwrap();
    }
    panic!("the control session has ended");
}
