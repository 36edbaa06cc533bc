//! How deciding and loading grow with the policy, with bare TOML parsing beside it as the peer.
#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::hint::black_box;
use std::process::Command;
use std::time::{Instant, SystemTime};

use hb_policy::{Machine, Policy, Request, Ruling, Target};

const ROUNDS: usize = 9;
const DECISIONS: usize = 200_000;

fn main() {
    if let Some(entries) = std::env::args().nth(1).and_then(|word| word.parse().ok()) {
        return load_once(entries, std::env::args().nth(2).is_some());
    }
    println!(
        "entries  file KiB  load ms  µs an entry  × bare TOML  peak bytes an entry  kept bytes an entry"
    );
    for entries in [10_000, 100_000, 500_000] {
        let runs: Vec<_> =
            (0..ROUNDS).map(|_| (in_child(entries, &[]), in_child(entries, &["toml"]))).collect();
        let seconds = median(runs.iter().map(|(ours, _)| ours[0]));
        let ratio = median(runs.iter().map(|(ours, peer)| ours[0] / peer[0]));
        let each = |value: f64| value / entries as f64;
        let (peak, kept) =
            (median(runs.iter().map(|run| run.0[1])), median(runs.iter().map(|run| run.0[2])));
        let size = file(entries).len() >> 10;
        println!(
            "{entries:7}  {size:8}  {:7.1}  {:11.2}  {ratio:11.2}  {:19.0}  {:19.0}",
            seconds * 1e3,
            each(seconds * 1e6),
            each(peak),
            each(kept),
        );
    }

    let [small, large] = [100, 100_000]
        .map(|entries| (Policy::parse(file(entries).as_bytes()).unwrap(), urls(entries)));
    let rounds: Vec<_> =
        (0..ROUNDS).map(|_| (decide(&small.0, &small.1), decide(&large.0, &large.1))).collect();
    let ratios = || rounds.iter().map(|(small, large)| large / small);
    println!(
        "\na decision: {:.0} ns with 100 entries, {:.0} ns with 100,000",
        median(rounds.iter().map(|round| round.0)),
        median(rounds.iter().map(|round| round.1)),
    );
    println!(
        "ratio: {:.2} (from {:.2} to {:.2}); the target is at most 2",
        median(ratios()),
        ratios().fold(f64::MAX, f64::min),
        ratios().fold(0.0, f64::max),
    );
}

fn host(number: usize) -> String {
    format!("www.site-{number:06}.example")
}

fn file(entries: usize) -> String {
    let list = |tier: usize| {
        (tier..entries)
            .step_by(3)
            .map(|number| format!("  \"{}\",\n", host(number)))
            .collect::<String>()
    };
    format!("writable = [\n{}]\nread_only = [\n{}]\nblocked = [\n{}]\n", list(0), list(1), list(2))
}

/// Requests spread over all listed sites, so that the large policy gets no help from the cache.
fn urls(entries: usize) -> Vec<String> {
    (0..DECISIONS)
        .map(|index| format!("https://{}/items?page=2", host(index * 7919 % entries)))
        .collect()
}

/// Nanoseconds to read a URL, judge it, and judge its address.
fn decide(policy: &Policy, urls: &[String]) -> f64 {
    let (machine, now, start) = (Machine::default(), SystemTime::now(), Instant::now());
    for url in urls {
        let request = Request::new("GET", Target::parse(url).unwrap(), [], false).unwrap();
        if let Ruling::Proceed(cleared) = black_box(policy.judge(&request, now)) {
            assert!(black_box(policy.permit(&cleared, &[[8, 8, 8, 8].into()], &machine)).is_ok());
        }
    }
    start.elapsed().as_nanos() as f64 / urls.len() as f64
}

/// Prints the seconds, the peak bytes and the kept bytes of one load.
fn load_once(entries: usize, toml_only: bool) {
    let text = file(entries);
    let (before, start) = (memory("VmRSS:"), Instant::now());
    let policy = (!toml_only).then(|| Policy::parse(text.as_bytes()).unwrap());
    if toml_only {
        black_box(toml::de::DeTable::parse(&text).unwrap());
    }
    println!(
        "{} {} {}",
        start.elapsed().as_secs_f64(),
        memory("VmHWM:") - before,
        memory("VmRSS:") - before
    );
    black_box(policy);
}

/// A new process for each load, so that none inherits another's heap.
fn in_child(entries: usize, mode: &[&str]) -> [f64; 3] {
    let done = Command::new(std::env::current_exe().unwrap())
        .arg(entries.to_string())
        .args(mode)
        .output()
        .unwrap();
    let figures: Vec<f64> = String::from_utf8_lossy(&done.stdout)
        .split_whitespace()
        .map(|word| word.parse().unwrap())
        .collect();
    figures.try_into().unwrap()
}

fn memory(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    value.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.swap_remove(values.len() / 2)
}
