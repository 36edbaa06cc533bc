//! A compromised guest, played by a script that replaces bubblewrap and writes to the link.

use hb_tests::{Project, Running};

use crate::backend::{Backend, fake_bwrap, mib};

// For a user the supervisor would set up a user namespace, which the script does not have.
crate::cases![
    protocol_violation_on_the_link_ends_the_run where |backend| backend == Backend::BubblewrapAsRoot,
    flood_of_tiny_frames_takes_bounded_memory_and_does_not_delay_a_stop where |backend| backend == Backend::BubblewrapAsRoot,
];

fn start(backend: Backend, project: &Project, act: &str) -> Running {
    let path = fake_bwrap(project, include_str!("../../clients/hostile_guest.py"));
    project.write("act", act);
    Running::start(&mut backend.wrapped(project, &["env", &path], &[], &["true"]))
}

fn protocol_violation_on_the_link_ends_the_run(backend: Backend) {
    for (act, said) in [
        ("garbage", "frame that cannot be read"),
        ("huge frame", "frame that cannot be read"),
        ("huge message", "message that cannot be read"),
        ("many streams", "too many streams"),
        ("stream of the caller's", "only the other end may open"),
    ] {
        start(backend, &Project::new(""), act)
            .finish()
            .assert_says(125, &["violated the protocol", said]);
    }
}

fn flood_of_tiny_frames_takes_bounded_memory_and_does_not_delay_a_stop(backend: Backend) {
    let project = Project::new("");
    let mut run = start(backend, &project, "tiny frames");
    run.stdout.wait_for("sent\n");
    assert!(mib(run.pid(), "VmHWM:") < 100);
    // This guest also ignores every instruction.
    run.signal(rustix::process::Signal::TERM);
    run.finish().assert_says(143, &[]);
}
