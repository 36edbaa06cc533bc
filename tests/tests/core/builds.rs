//! Two builds of `hb` with the same version, and one daemon.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use hb_tests::{Agent, Finished, Running, binary};

/// Installs a copy of `hb` that differs from it only in its build id.
fn other_build(agent: &Agent) -> PathBuf {
    let mut program = std::fs::read(binary("hb")).unwrap();
    // An ELF note has its type, which is 3 for a build id, then its owner's name, and then the id.
    let header = b"\x03\0\0\0GNU\0";
    let note = program.windows(header.len()).position(|bytes| bytes == header).unwrap();
    program[note + header.len()] ^= 0xff;
    let path = agent.project.path("hb");
    let source = agent.project.path("patched");
    std::fs::write(&source, program).unwrap();
    // A file that this process wrote could be busy, if another test forked while it was open.
    Running::start(Command::new("install").args([&source, &path])).finish().assert_says(0, &[]);
    symlink(binary("hb-supervisor"), agent.project.path("hb-supervisor")).unwrap();
    path
}

#[test]
fn daemon_of_another_build_is_replaced_unless_it_has_an_open_run() {
    let agent = Agent::at("order", "");
    let program = other_build(&agent);
    let other = |words: &[&str]| -> Finished {
        Running::start(agent.project.command(&program).args(words)).finish()
    };
    let first = agent.daemon_pid();
    other(&["browser", "snapshot"]).assert_says(1, &["another build", "hb daemon stop"]);
    assert_eq!(agent.op("ok", &["status"])["state"], "running");

    other(&["op", "stop"]).assert_says(0, &[]);
    assert_eq!(agent.op("ok", &["status"])["state"], "stopped");
    assert_eq!(agent.daemon_pid(), first, "a stop works across builds");

    other(&["op", "runs"]).assert_says(0, &[]);
    assert_ne!(agent.daemon_pid(), first);
}
