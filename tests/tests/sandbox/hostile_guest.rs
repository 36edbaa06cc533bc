//! A guest that has been taken over. A script stands in for bubblewrap, and speaks on the link.

use hb_tests::{Project, Running};

use crate::backend::{Backend, mib, stand_in_for_bwrap};

// For a user the supervisor would set up a user namespace, which the script does not have.
crate::cases![
    breach_of_the_link_ends_the_run where |backend| backend == Backend::BubblewrapAsRoot,
    flood_of_tiny_frames_costs_only_its_bytes_and_does_not_put_off_the_end where |backend| backend == Backend::BubblewrapAsRoot,
];

fn start(backend: Backend, project: &Project, act: &str) -> Running {
    let path = stand_in_for_bwrap(project, include_str!("../../clients/hostile_guest.py"));
    project.write("act", act);
    Running::start(&mut backend.wrapped(project, &["env", &path], &[], &["true"]))
}

fn breach_of_the_link_ends_the_run(backend: Backend) {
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

fn flood_of_tiny_frames_costs_only_its_bytes_and_does_not_put_off_the_end(backend: Backend) {
    let project = Project::new("");
    let mut run = start(backend, &project, "tiny frames");
    run.stdout.wait_for("sent\n");
    assert!(mib(run.pid(), "VmHWM:") < 100);
    // It heeds no order either.
    run.signal(rustix::process::Signal::TERM);
    run.finish().assert_says(143, &[]);
}
