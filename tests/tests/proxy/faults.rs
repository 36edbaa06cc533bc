//! Ten thousand writes under random answers, disconnects, origin resets, reloads and `kill -9`.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use hb_tests::{Project, Scripted, Wire, eventually, reset};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{CONTROL, OPAQUE, Proxy, run};

const WRITES: usize = 10_000;
const KILLS: usize = 20;
const CLIENTS: usize = 16;

fn number(url: &str) -> usize {
    url.split_once("/w/").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}

/// Every fiftieth is large enough to wait in a file. Those are binary, which is quicker to preview than text.
pub(crate) fn body(n: usize) -> String {
    if n.is_multiple_of(50) { format!("write {n}\0").repeat(10_000) } else { format!("write {n};") }
}

/// A write that has reached the origin, whole or in part.
#[derive(Clone)]
struct Arrival {
    n: usize,
    is_altered: bool,
    is_reused: bool,
}

type Arrivals = Arc<Mutex<Vec<Arrival>>>;

/// Resets some connections before it has the body, and some after. It closes some after its reply, unannounced.
fn origin(seed: u64, arrivals: Arrivals) -> Scripted {
    Scripted::start(move |head, tcp| {
        let (mut head, mut tcp, mut is_reused) = (head.to_owned(), BufReader::new(tcp), false);
        // A proxy that is killed may have connected and sent nothing.
        while head.ends_with("\r\n\r\n") {
            let (n, mut got) = (number(&head), Vec::new());
            let fate = fastrand::Rng::with_seed(seed ^ n as u64).u16(..2000);
            if fate >= 100 {
                let _ = tcp.by_ref().take(body(n).len() as u64).read_to_end(&mut got);
            }
            let is_altered = !body(n).as_bytes().starts_with(&got);
            arrivals.lock().unwrap().push(Arrival { n, is_altered, is_reused });
            is_reused = true;
            if fate < 200 {
                return reset(tcp.into_inner());
            }
            let _ = tcp.get_mut().write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
            head.clear();
            while fate != 200
                && !head.ends_with("\r\n\r\n")
                && matches!(tcp.read_line(&mut head), Ok(1..))
            {}
        }
    })
}

/// Answers at random, often twice, and sometimes disconnects. Gives up when the proxy is gone.
fn approve(
    project: &Project,
    random: &mut fastrand::Rng,
    approved: &Mutex<HashSet<usize>>,
) -> Option<()> {
    let mut answered = HashSet::new();
    loop {
        let mut socket = UnixStream::connect(project.path("control.sock")).ok()?;
        for line in BufReader::new(socket.try_clone().unwrap()).lines() {
            let message: Value = serde_json::from_str(&line.ok()?).ok()?;
            let hold = &message["params"];
            if message["method"] != "hold" {
                continue;
            } else if random.u8(..100) == 0 {
                break;
            }
            // A hold that is met again was answered on a connection that was then dropped.
            let allow = answered.insert(hold["id"].to_string()) && random.u8(..10) < 6;
            if allow {
                approved.lock().unwrap().insert(number(hold["url"].as_str().unwrap()));
            }
            // The second answer is always an approval, and must never count.
            for allow in [allow, true].into_iter().take(random.usize(1..=2)) {
                let answer =
                    json!({ "method": "answer", "params": { "id": hold["id"], "allow": allow } });
                socket.write_all(format!("{answer}\n").as_bytes()).ok()?;
            }
        }
    }
}

/// Sends one write, and gives the reply's head if the client stays for it.
fn write(proxy: &Proxy, url: &str, n: usize, random: &mut fastrand::Rng) -> Option<String> {
    let (mut wire, body) = (Wire::try_connect(proxy.address)?, body(n));
    let host = url.split('/').nth(2).unwrap();
    let request = format!(
        "POST {url}{n} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nContent-Type: {OPAQUE}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let fate = random.u8(..20);
    wire.write_all(&request.as_bytes()[..request.len() - usize::from(fate == 0)]).ok()?;
    if fate <= 2 {
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..20_000)));
        return None;
    }
    let mut reply = String::new();
    wire.read_to_string(&mut reply).ok().map(|_| reply)
}

pub(crate) fn seed() -> u64 {
    let seed =
        std::env::var("HB_SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("HB_SEED={seed}");
    seed
}

#[test]
fn origin_gets_no_write_unapproved_none_twice_and_none_that_the_log_lacks() {
    let Tally { arrived, approved, reused } = write_under_faults("read_only");
    assert_eq!(arrived.difference(&approved).next(), None, "a write arrived unapproved");
    assert!(reused == 0 && approved.len() < WRITES * 2 / 3);
}

#[test]
fn writes_on_reused_connections_arrive_at_most_once_and_are_all_in_the_log() {
    // Each reset makes the proxy wary, so most writes get a new connection.
    assert!(write_under_faults("writable").reused > WRITES / 100);
}

struct Tally {
    arrived: HashSet<usize>,
    approved: HashSet<usize>,
    reused: usize,
}

/// Checks that no write to a site with this `access` arrives twice or altered, and that the log and the replies are true.
fn write_under_faults(access: &str) -> Tally {
    let (seed, arrivals) = (seed(), Arrivals::default());
    let origin = origin(seed, arrivals.clone());
    let project = Project::new(&origin.policy(access));
    let (next, approved, replies) =
        (AtomicUsize::new(0), Mutex::default(), Mutex::new(HashMap::new()));
    let (url, mut random) = (origin.url("/w/"), fastrand::Rng::with_seed(seed));
    for life in 1..=KILLS {
        let mut proxy = Proxy::start(&project, &[CONTROL[0], CONTROL[1], "--audit-bytes=500000"]);
        let last = life * WRITES / KILLS;
        std::thread::scope(|scope| {
            let (mut answers, project, approved) = (random.fork(), &project, &approved);
            scope.spawn(move || approve(project, &mut answers, approved));
            for _ in 0..CLIENTS {
                let (mut random, proxy, url, next, replies) =
                    (random.fork(), &proxy, &url, &next, &replies);
                scope.spawn(move || {
                    while let Ok(n) =
                        next.fetch_update(SeqCst, SeqCst, |n| (n < last).then_some(n + 1))
                    {
                        if n % (WRITES / KILLS) == 200 {
                            proxy.process.signal(Signal::HUP);
                        }
                        let reply = write(proxy, url, n, &mut random);
                        replies.lock().unwrap().extend(reply.map(|reply| (n, reply)));
                    }
                });
            }
            // The last writes are in every stage when the proxy is killed.
            while next.load(SeqCst) < last {
                let so_far = next.load(SeqCst);
                eventually("progress", || {
                    (next.load(SeqCst) > so_far || so_far == last).then_some(())
                });
            }
            proxy.process.signal(Signal::KILL);
        });
        proxy.process.finish();
    }

    run(&project, "audit verify state/audit.jsonl").assert_says(0, &[]);
    let arrivals = arrivals.lock().unwrap().clone();
    let arrived: HashSet<_> = arrivals.iter().map(|arrival| arrival.n).collect();
    let reused = arrivals.iter().filter(|arrival| arrival.is_reused).count();
    let approved: HashSet<_> = approved.into_inner().unwrap();
    assert_eq!(arrivals.len(), arrived.len(), "a write arrived twice");
    assert!(!arrivals.iter().any(|arrival| arrival.is_altered));
    let entries = crate::chain::shown(&project, "state/audit.jsonl --writes").into_iter();
    let receipts = entries.filter(|entry| entry["action"] == "forwarded");
    let outcomes: HashMap<_, _> = receipts
        .map(|entry| {
            (number(entry["url"].as_str().unwrap()), entry["outcome"].as_str().unwrap().to_owned())
        })
        .collect();
    let replies = replies.into_inner().unwrap();
    for n in 0..WRITES {
        let (logged, reply) =
            (outcomes.get(&n).map(String::as_str), replies.get(&n).map_or("", String::as_str));
        match arrived.contains(&n) {
            true => assert!(
                matches!(logged, Some("sent" | "unknown"))
                    && !reply.contains("not-sent")
                    && !reply.contains("denied"),
                "{n}: {logged:?} {reply}"
            ),
            false => assert!(
                logged != Some("sent") && !reply.starts_with("HTTP/1.1 200"),
                "{n}: {logged:?} {reply}"
            ),
        }
    }
    let unknown = outcomes.values().filter(|outcome| *outcome == "unknown").count();
    let (yeses, count) = (approved.len(), arrived.len());
    println!(
        "{yeses} approved, {count} arrived, {reused} on a reused connection, {unknown} unknown"
    );
    assert!(arrived.len() > WRITES / 3 && unknown > WRITES / 50);
    Tally { arrived, approved, reused }
}
