//! Writes logs, then reads and verifies them.

use std::cell::Cell;
use std::fs;
use std::path::Path;

use hb_control::Outcome;

use crate::*;

const SMALL_FILES: Rotation = Rotation { file_bytes: 1, ..Rotation::NEVER };

fn append(writer: &Writer, run: &str, request: u64, event: Event<&Decision>) {
    let header = Header { run: run.into(), request, ..Header::default() };
    writer.write(writer.queue(&Line { header: &header, event }, PathCheck::Now).unwrap()).unwrap();
}

fn queue(writer: &Writer, request: u64, check: PathCheck) -> Queued {
    let header = Header { request, ..Header::default() };
    let event = Event::Request(&forwarded_write());
    writer.queue(&Line { header: &header, event }, check).unwrap()
}

fn forwarded_write() -> Decision {
    Decision { writes: true, action: Action::Forwarded, ..Decision::default() }
}

fn sent() -> Event<&'static Decision> {
    Event::Outcome(Completion { outcome: Some(Outcome::Sent), status: Some(200), reason: None })
}

/// The bytes of a log that held `before`, after a writer has added `count` lines.
fn written(before: &[u8], count: u64) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE_NAME);
    fs::write(&path, before).unwrap();
    let writer = Writer::open(&path, Rotation::NEVER).unwrap();
    for request in 1..=count {
        append(&writer, "run", request, Event::Request(&forwarded_write()));
    }
    fs::read(path).unwrap()
}

fn verify(bytes: &[u8]) -> Option<Break> {
    Verifier::default().check_file("log", bytes).unwrap()
}

fn numbers(reader: &mut Reader) -> Vec<u64> {
    std::iter::from_fn(|| reader.next_line().unwrap()).map(|line| line.header.request).collect()
}

#[test]
fn change_to_any_byte_breaks_the_chain() {
    let log = written(b"", 3);
    assert_eq!(verify(&log), None);
    for at in 0..log.len() - 1 {
        let mut edited = log.clone();
        edited[at] ^= 1;
        assert!(verify(&edited).is_some(), "byte {at}");
    }
}

#[test]
fn log_that_is_cut_at_any_byte_can_be_continued_and_verifies() {
    let log = written(b"", 2);
    for end in 0..log.len() {
        assert_eq!(verify(&log[..end]), None, "cut at {end}");
        let resumed = written(&log[..end], 1);
        assert!(resumed.starts_with(&log[..end]));
        assert_eq!(verify(&resumed), None, "resumed at {end}");
    }
}

#[test]
fn queued_lines_are_written_once_and_in_order_whichever_is_asked_for_first() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE_NAME);
    let writer = Writer::open(&path, Rotation::NEVER).unwrap();
    let [first, second, _abandoned] =
        [1, 2, 3].map(|number| queue(&writer, number, PathCheck::Now));
    writer.write(second).unwrap();
    assert_eq!(numbers(&mut Reader::new(&path)), [1, 2, 3]);
    writer.write(first).unwrap();
    assert_eq!(numbers(&mut Reader::new(&path)), [1, 2, 3]);
    assert_eq!((verify(&fs::read(path).unwrap()), writer.head().seq), (None, 3));
}

#[test]
fn no_batch_is_more_than_a_pipe_keeps_together() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE_NAME);
    let writer = Writer::open(&path, Rotation::NEVER).unwrap();
    let mut sizes = vec![0];
    for number in 1..=100 {
        drop(queue(&writer, number, PathCheck::Periodic));
        sizes.push(path.metadata().unwrap().len());
    }
    let largest = sizes.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap();
    assert!((2048..=4096).contains(&largest), "{largest}");
}

#[test]
fn line_that_needs_the_path_checked_gets_that_among_lines_that_do_not() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE_NAME);
    let writer = Writer::open(&path, Rotation::NEVER).unwrap();
    let _write = queue(&writer, 1, PathCheck::Now);
    let read = queue(&writer, 2, PathCheck::Periodic);
    fs::remove_file(&path).unwrap();
    writer.write(read).unwrap();
    assert_eq!(numbers(&mut Reader::new(&path)), [1, 2]);
}

#[test]
fn restart_does_not_excuse_a_forged_line() {
    for (log, line) in [(Vec::new(), 1), (written(b"", 1), 2)] {
        for forged in [
            "{\"version\":2,\"seq\":2,\"event\":\"outcome\"}\n",
            "{\"version\":1,\"event\":\"outcome\"}\n",
            "x",
        ] {
            let continued = written(&[&log, forged.as_bytes()].concat(), 1);
            assert_eq!(verify(&continued).unwrap().line, line, "{forged}");
        }
    }
}

#[test]
fn torn_line_cannot_be_swapped_for_another_afterwards() {
    let resumed = String::from_utf8(written(b"{\"version\":2,\"se", 1)).unwrap();
    let swapped = resumed.replacen("\"se\n", "\"seq\":1,\"forged\n", 1);
    assert_eq!(verify(swapped.as_bytes()).unwrap().line, 1);
}

#[test]
fn reader_yields_each_line_once_wherever_the_log_ended_at_the_last_call() {
    let log = written(b"", 2);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE_NAME);
    for end in 0..log.len() {
        let mut reader = Reader::new(&path);
        fs::write(&path, &log[..end]).unwrap();
        let mut read = numbers(&mut reader);
        fs::write(&path, &log).unwrap();
        read.extend(numbers(&mut reader));
        assert_eq!((read, reader.unreadable_lines()), (vec![1, 2], 0), "paused at {end}");
    }
}

#[test]
fn reader_skips_and_counts_lines_outside_the_chain() {
    let genuine = String::from_utf8(written(b"", 1)).unwrap();
    let unchained = genuine.replace("\"hash\"", "\"other\"");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE_NAME);
    fs::write(&path, format!("{unchained}\n{genuine}{{\"torn")).unwrap();
    let mut reader = Reader::new(&path);
    assert_eq!((numbers(&mut reader), reader.unreadable_lines()), (vec![1], 2));
}

#[test]
fn table_follows_a_log_from_before_its_creation_through_rotation() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE_NAME);
    let mut requests = Requests::new(&path, 10);
    let filter_calls = Cell::new(0);
    let mut outcomes = || {
        let is_wanted = |request: &Request| {
            filter_calls.set(filter_calls.get() + 1);
            request.is_write()
        };
        requests.catch_up(is_wanted).unwrap();
        requests.iter().map(|request| request.outcome().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(outcomes(), []);
    let writer = Writer::open(&path, SMALL_FILES).unwrap();
    append(&writer, "run", 1, Event::Request(&Decision::default()));
    append(&writer, "run", 2, Event::Request(&forwarded_write()));
    assert_eq!(outcomes(), [Outcome::Unknown]);
    append(&writer, "run", 2, sent());
    assert_eq!([outcomes(), outcomes()], [[Outcome::Sent]; 2]);
    assert_eq!((filter_calls.get(), files(&path).len()), (2, 3));
}

#[test]
fn table_keeps_the_latest_requests_and_counts_all() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE_NAME);
    fs::write(&path, written(b"", 5)).unwrap();
    let requests = Requests::read(&path, 2, |_| true).unwrap();
    let kept: Vec<_> = requests.iter().map(|request| request.header.request).collect();
    assert_eq!((kept, requests.total()), (vec![4, 5], 5));
}

#[test]
fn listing_never_gives_a_write_the_outcome_of_a_later_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE_NAME);
    let writer = Writer::open(&path, Rotation::NEVER).unwrap();
    append(&writer, "crashed", 1, Event::Request(&forwarded_write()));
    append(&writer, "next", 1, Event::Request(&forwarded_write()));
    append(&writer, "next", 2, Event::Request(&forwarded_write()));
    append(&writer, "next", 1, sent());
    assert_eq!(endings(&path), ["crashed 1 unknown", "next 1 sent", "next 2 unknown"]);
}

fn endings(log: &Path) -> Vec<String> {
    let mut listing = Listing::new(log);
    let mut rows: Vec<_> = std::iter::from_fn(|| listing.next_row().unwrap()).collect();
    listing.finish_in_flight();
    rows.extend(std::iter::from_fn(|| listing.next_row().unwrap()));
    let describe = |row: &Row| {
        assert_eq!(row.to_json().unwrap()["outcome"], row.ending());
        format!("{} {} {}", row.header.run, row.header.request, row.ending())
    };
    rows.iter().map(describe).collect()
}
