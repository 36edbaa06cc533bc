//! The workload's stdio and exit status are the supervisor's.

use std::io::Write;

use hb_tests::{Project, Running};

use crate::backend::Backend;

crate::cases![
    bytes_pass_exactly_in_both_directions_at_once,
    status_and_streams_are_the_workloads,
    arguments_stay_as_they_are,
    reader_that_leaves_gives_the_workload_a_broken_pipe,
    output_that_cannot_be_written_is_a_failure,
];

fn bytes_pass_exactly_in_both_directions_at_once(backend: Backend) {
    let project = Project::new("");
    // Docker's detach keys, line ends, and then every byte value with no short period.
    let mut bytes = b"\x10\x11\r\n\0\x04".to_vec();
    bytes.extend((0..8_u32 << 20).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8));
    let mut run = backend.start(&project, &[], "cat");
    run.take_stdin().write_all(&bytes).unwrap();
    assert_eq!(run.finish().status, 0);
    assert!(run.stdout.to_end() == bytes);
}

fn status_and_streams_are_the_workloads(backend: Backend) {
    let project = Project::new("");
    let done =
        backend.run(&project, &[], "cat; printf out; printf err >/dev/stderr; sleep 600 & exit 42");
    assert_eq!((done.status, done.stdout.as_str(), done.stderr.as_str()), (42, "out", "err"));
    assert_eq!(backend.run(&project, &[], "kill -9 $$").status, 137);
}

fn arguments_stay_as_they_are(backend: Backend) {
    use std::os::unix::ffi::OsStrExt;
    let project = Project::new("");
    let mut command =
        backend.command(&project, &[], &["printf", "%s|", "", "a b", "$HOME", "--help", "--"]);
    let mut run = Running::start(command.arg(std::ffi::OsStr::from_bytes(b"\xff\n")));
    run.finish();
    assert_eq!(run.stdout.to_end(), b"|a b|$HOME|--help|--|\xff\n|");
}

fn reader_that_leaves_gives_the_workload_a_broken_pipe(backend: Backend) {
    let project = Project::new("");
    let pipeline = ["sh", "-c", "{ \"$@\"; echo $? >&2; } | head -n 1", "sh"];
    let done = Running::start(&mut backend.wrapped(&project, &pipeline, &[], &["yes"])).finish();
    assert_eq!((done.stdout.as_str(), done.stderr.as_str()), ("y\n", "141\n"));
}

fn output_that_cannot_be_written_is_a_failure(backend: Backend) {
    let project = Project::new("");
    let full_disk = ["sh", "-c", "exec \"$@\" >/dev/full", "sh"];
    let done = Running::start(&mut backend.wrapped(&project, &full_disk, &[], &["echo", "hello"]))
        .finish();
    done.assert_says(125, &["output was lost", "No space left"]);
}
