//! Writes from 50 clients through two replicas, under answers over HTTP, reloads, disconnects, resets and `kill -9`.
//!
//! `HB_WRITES=100000` runs the whole of it.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use hb_tests::{Project, Scripted, Wire, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    FORM, PASSWORD, api_request, bearer, login, path_of, project, replace, set_logins, start,
};
use crate::faults::{body, seed};
use crate::{OPAQUE, Proxy, run};

const CLIENTS: usize = 50;
const WRITES_PER_KILL: usize = 500;

/// A write's number gives its client.
fn client_of(n: usize) -> String {
    format!("{}-{}", ["even", "odd"][n % 2], n % CLIENTS)
}

fn key_of(client: &str) -> String {
    format!("key-of-{client}-alone")
}

/// Every client sends the same write to this path. Only the even ones are ever approved, each for all such writes.
const COMMON_PATH: &str = "/common";

fn is_common(n: usize) -> bool {
    n.is_multiple_of(7)
}

/// Only these get a secret.
fn is_over_tls(n: usize) -> bool {
    n.is_multiple_of(9)
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = head.lines().filter_map(|line| line.split_once(": "));
    fields.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

fn number(head: &str) -> Option<usize> {
    header(head, "x-number").filter(|_| head.ends_with("\r\n\r\n"))?.parse().ok()
}

fn body_of(n: usize) -> String {
    if is_common(n) { format!("n={n}") } else { body(n) }
}

/// Drops some connections before it has the body, and some after.
fn receive(head: &str, mut stream: impl Read + Write, seed: u64, altered: &AtomicUsize) {
    let Some(n) = number(head) else { return };
    let (fate, mut got) = (Rng::with_seed(seed ^ n as u64).u8(..20), Vec::new());
    if fate > 0 {
        let _ = Read::by_ref(&mut stream).take(body_of(n).len() as u64).read_to_end(&mut got);
        altered.fetch_add(usize::from(!body_of(n).as_bytes().starts_with(&got)), SeqCst);
    }
    if fate > 1 {
        let _ =
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    }
}

/// What all threads share.
struct Trial {
    project: Project,
    plain: Scripted,
    secure: Scripted,
    /// The proxy's port and the approvals port of each replica, as they are now.
    replicas: Mutex<[(SocketAddr, SocketAddr); 2]>,
    approved: Mutex<HashSet<usize>>,
    begun: AtomicUsize,
    is_over: AtomicBool,
}

impl Trial {
    fn reading_policy(&self) -> String {
        let (plain, secure) = (self.plain.port, self.secure.port);
        format!(
            "read_only = ['localhost:{plain}', 'shop.test:{secure}']\n\
             [[private]]\nsite = 'shop.test:{secure}'\naddresses = ['127.0.0.1']\n"
        )
    }

    fn set_own_policy(&self, client: &str, version: u32) {
        let (reading, secure) = (self.reading_policy(), self.secure.port);
        let policy = format!(
            "# Version {version}.\n{reading}[[secret]]\nsite = 'shop.test:{secure}'\nheader = 'x-key'\nfile = 'key'"
        );
        replace(&self.project, &format!("policies/{client}.toml"), &policy);
    }

    fn start_replica(&self, which: usize) -> Proxy {
        let proxy = start(&self.project, &[&format!("--audit=replica-{which}.jsonl")]);
        self.replicas.lock().unwrap()[which] = (proxy.address, proxy.approvals.unwrap());
        proxy
    }

    /// Sends one write, and gives the reply if the client stays for it.
    fn write(&self, n: usize, random: &mut Rng) -> Option<String> {
        let mut wire = eventually("a replica", || {
            Wire::try_connect(self.replicas.lock().unwrap()[random.usize(..2)].0)
        });
        let (path, content_type) = match is_common(n) {
            true => (COMMON_PATH.into(), FORM.into()),
            false => (format!("/w/{n}"), format!("Content-Type: {OPAQUE}\r\n")),
        };
        let (login, body) = (login(&client_of(n)), body_of(n));
        let start = if is_over_tls(n) {
            let site = format!("shop.test:{}", self.secure.port);
            wire.write_all(format!("CONNECT {site} HTTP/1.1\r\n{login}\r\n").as_bytes()).ok()?;
            wire.read_exact(&mut [0; b"HTTP/1.1 200 OK\r\n\r\n".len()]).ok()?;
            wire = wire.tls("shop.test", &self.project.path("state/ca.pem"));
            format!("POST {path} HTTP/1.1\r\nHost: {site}\r\n")
        } else {
            format!(
                "POST {} HTTP/1.1\r\nHost: localhost:{}\r\n{login}",
                self.plain.url(&path),
                self.plain.port
            )
        };
        let request = format!(
            "{start}x-number: {n}\r\nConnection: close\r\n{content_type}Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let fate = random.u8(..20);
        wire.write_all(&request.as_bytes()[..request.len() - usize::from(fate == 0)]).ok()?;
        if fate <= 2 {
            std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
            return None;
        }
        let mut reply = String::new();
        wire.read_to_string(&mut reply).ok().map(|_| reply)
    }

    /// Answers at random, until the replica is gone. Bob may answer for no client here.
    #[expect(clippy::disallowed_methods, reason = "the test has started this replica, on loopback")]
    fn approve(
        &self,
        which: usize,
        random: &mut Rng,
        answered: &mut HashSet<String>,
    ) -> Option<()> {
        let address = self.replicas.lock().unwrap()[which].1;
        let mut api = BufReader::new(TcpStream::connect(address).ok()?);
        while !self.is_over.load(SeqCst) {
            let listed = call(&mut api, "ann", "", None)?;
            let holds = listed["holds"].as_array().unwrap();
            if holds.is_empty() {
                std::thread::sleep(Duration::from_millis(2));
            }
            for hold in holds {
                let (url, path) = (hold["url"].as_str().unwrap(), path_of(hold, "/answer"));
                // A hold that is met again was answered on a connection that was then dropped.
                let is_new = answered.insert(path.clone());
                let answer = match url.split_once("/w/") {
                    None if hold["client"].as_str().unwrap().starts_with("even") => {
                        json!({ "allow": true, "scope": "run" })
                    }
                    Some((_, n)) if is_new && random.u8(..10) < 6 => {
                        self.approved.lock().unwrap().insert(n.parse().unwrap());
                        json!({ "allow": true })
                    }
                    _ => json!({ "allow": false }),
                };
                // Neither an approval by the wrong person nor one that comes second may count.
                let mut stray_yes = |api: &mut _, approver| match random.u8(..10) {
                    0 => call(api, approver, &path, Some(super::yes())).map(drop),
                    _ => Some(()),
                };
                stray_yes(&mut api, "bob")?;
                call(&mut api, "ann", &path, Some(answer))?;
                stray_yes(&mut api, "ann")?;
            }
        }
        Some(())
    }
}

/// `None` if the replica has gone.
fn call(
    api: &mut BufReader<TcpStream>,
    approver: &str,
    path: &str,
    body: Option<Value>,
) -> Option<Value> {
    let headers = bearer(approver) + "Content-Type: application/json\r\n";
    let (method, body) = body.map_or(("GET", String::new()), |body| ("POST", body.to_string()));
    api.get_mut()
        .write_all(api_request(method, &format!("/api/holds{path}"), &headers, &body).as_bytes())
        .ok()?;
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        api.read_line(&mut head).ok().filter(|read| *read > 0)?;
    }
    let mut body = vec![0; header(&head, "content-length")?.parse().ok()?];
    api.read_exact(&mut body).ok()?;
    serde_json::from_slice(&body).ok()
}

fn set_up(seed: u64, altered: &Arc<AtomicUsize>) -> Trial {
    let project = project("default = 'blocked'");
    let (first, second) = (altered.clone(), altered.clone());
    let nowhere = SocketAddr::from(([127, 0, 0, 1], 0));
    let trial = Trial {
        plain: Scripted::start(move |head, tcp| receive(head, tcp, seed, &first)),
        secure: Scripted::with_tls_of(&project.shop, move |head, tls| {
            receive(head, tls, seed, &second)
        }),
        project,
        replicas: [(nowhere, nowhere); 2].into(),
        approved: Mutex::default(),
        begun: 0.into(),
        is_over: false.into(),
    };
    trial.project.write("hb-policy.toml", &trial.reading_policy());
    let clients: Vec<_> = (0..CLIENTS).map(client_of).collect();
    set_logins(&trial.project, &clients);
    for client in &clients {
        std::fs::create_dir(trial.project.path(&format!("policies/{client}"))).unwrap();
        trial.project.write(&format!("policies/{client}/key"), &key_of(client));
        trial.set_own_policy(client, 0);
    }
    trial
}

/// Returns the replies that the clients got.
fn play(trial: &Trial, writes: usize, random: &mut Rng) -> HashMap<usize, String> {
    let mut replicas = [0, 1].map(|which| trial.start_replica(which));
    std::thread::scope(|scope| {
        for which in 0..2 {
            let (mut random, mut answered) = (random.fork(), HashSet::new());
            scope.spawn(move || {
                while !trial.is_over.load(SeqCst) {
                    trial.approve(which, &mut random, &mut answered);
                    std::thread::sleep(Duration::from_millis(5));
                }
            });
        }
        let client = |(first, mut random): (usize, Rng)| {
            scope.spawn(move || {
                let numbers = (first..writes)
                    .step_by(CLIENTS)
                    .inspect(|_| _ = trial.begun.fetch_add(1, SeqCst));
                Vec::from_iter(numbers.filter_map(|n| Some((n, trial.write(n, &mut random)?))))
            })
        };
        let clients: Vec<_> =
            (0..CLIENTS).map(|first| (first, random.fork())).map(client).collect();
        let disturb = std::panic::AssertUnwindSafe(|| {
            for mark in (100..writes).step_by(100) {
                eventually("progress", || (trial.begun.load(SeqCst) >= mark).then_some(()));
                let which = random.usize(..2);
                if mark.is_multiple_of(WRITES_PER_KILL) {
                    replicas[which].process.signal(Signal::KILL);
                    replicas[which].process.finish();
                    replicas[which] = trial.start_replica(which);
                } else {
                    trial.set_own_policy(&client_of(random.usize(..CLIENTS)), random.u32(..));
                    replicas[which].process.signal(Signal::HUP);
                }
            }
        });
        let disturbed = std::panic::catch_unwind(disturb);
        let replies: Vec<_> = clients.into_iter().map(|client| client.join()).collect();
        trial.is_over.store(true, SeqCst);
        disturbed.unwrap();
        replies.into_iter().flat_map(Result::unwrap).collect()
    })
}

#[test]
fn no_write_arrives_unapproved_or_twice_or_on_anothers_yes_or_with_anothers_secret() {
    let writes = std::env::var("HB_WRITES").map_or(10_000, |count| count.parse().unwrap());
    let (seed, altered) = (seed(), Arc::default());
    let trial = set_up(seed, &altered);
    let replies = play(&trial, writes, &mut Rng::with_seed(seed));

    let approved = trial.approved.lock().unwrap();
    let mut arrived = HashSet::new();
    for head in [trial.plain.heads(), trial.secure.heads()].concat() {
        let Some(n) = number(&head) else { continue };
        assert!(arrived.insert(n), "{n} arrived twice");
        assert!(
            if is_common(n) { n % 2 == 0 } else { approved.contains(&n) },
            "{n} arrived unapproved"
        );
        let key = is_over_tls(n).then(|| key_of(&client_of(n)));
        assert_eq!(header(&head, "x-key"), key.as_deref(), "{n}");
        assert!(!head.to_lowercase().contains("proxy-authorization") && !head.contains(PASSWORD));
    }
    assert_eq!(altered.load(SeqCst), 0);

    let (mut outcomes, mut common_receipts) = (HashMap::new(), 0);
    for log in ["replica-0.jsonl", "replica-1.jsonl"] {
        run(&trial.project, &format!("audit verify {log}")).assert_says(0, &[]);
        let rows = crate::chain::shown(&trial.project, &format!("{log} --writes"));
        for row in rows.into_iter().filter(|row| row["action"] == "forwarded") {
            assert_eq!(row["write"]["by"]["name"], "ann");
            let Some((_, n)) = row["url"].as_str().unwrap().split_once("/w/") else {
                common_receipts += 1;
                continue;
            };
            let n = n.parse().unwrap();
            assert_eq!(row["client"], client_of(n));
            assert!(outcomes.insert(n, row["outcome"].clone()).is_none());
        }
    }
    for n in 0..writes {
        let (logged, reply) =
            (outcomes.get(&n).and_then(Value::as_str), replies.get(&n).map_or("", String::as_str));
        let is_true = match arrived.contains(&n) {
            true => {
                (is_common(n) || matches!(logged, Some("sent" | "unknown")))
                    && !reply.contains("not-sent")
                    && !reply.contains("denied")
            }
            false => logged != Some("sent") && !reply.starts_with("HTTP/1.1 200"),
        };
        assert!(is_true, "{n}: {logged:?} {reply}");
    }
    let count = |is_kind: fn(usize) -> bool| arrived.iter().filter(|n| is_kind(**n)).count();
    let (common, with_secret) = (count(is_common), count(is_over_tls));
    println!(
        "{} of {writes} arrived: {common} on the common path, {with_secret} with a secret",
        arrived.len()
    );
    assert!(
        common <= common_receipts
            && common > writes / 30
            && with_secret > writes / 40
            && arrived.len() > writes / 3
    );
}
