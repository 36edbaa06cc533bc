//! When a sandbox cannot be set up, the workload does not start, and the message says what to do.

use std::process::Command;

use hb_tests::{Project, Running};

use crate::backend::{Backend, IMAGE};

crate::cases![
    broken_policy_starts_nothing,
    missing_or_unrunnable_program_exits_as_a_shell_does,
    work_folder_that_cannot_be_used_starts_nothing,
    missing_image_starts_nothing where Backend::is_docker,
    missing_engine_starts_nothing where Backend::is_plain_bubblewrap,
    missing_bubblewrap_starts_nothing where Backend::is_plain_bubblewrap,
    user_namespaces_turned_off_start_nothing where Backend::is_plain_bubblewrap,
];

const WORKLOAD: [&str; 2] = ["echo", "started"];

#[track_caller]
fn assert_unstarted(command: &mut Command, status: i32, cause: &str) {
    let done = Running::start(command).finish();
    done.assert_says(status, &[cause, "\n  help: "]);
    assert_eq!(done.stdout, "");
}

fn broken_policy_starts_nothing(backend: Backend) {
    let project = Project::new("\nread_only = ['a.test'\n");
    assert_unstarted(&mut backend.command(&project, &[], &WORKLOAD), 125, "hb-policy.toml:2:");
}

fn missing_or_unrunnable_program_exits_as_a_shell_does(backend: Backend) {
    let project = Project::new("");
    assert_unstarted(
        &mut backend.command(&project, &[], &["no-such\x1b"]),
        127,
        r"cannot run no-such\u{1b}",
    );
    assert_unstarted(
        &mut backend.command(&project, &[], &["/etc/passwd"]),
        126,
        "Permission denied",
    );
}

fn work_folder_that_cannot_be_used_starts_nothing(backend: Backend) {
    let project = Project::new("");
    for (folder, cause) in [
        ("absent", "No such file"),
        ("shop-ca.pem", "Not a directory"),
        ("state/runs", "hb's state"),
    ] {
        assert_unstarted(
            &mut backend.command(&project, &["--work", folder], &WORKLOAD),
            125,
            cause,
        );
    }
}

fn missing_image_starts_nothing(backend: Backend) {
    let project = Project::new("");
    let mut command = backend.supervisor(&project, &[]);
    assert_unstarted(
        command.args(["--image", "hb-no-such-image"]).args(WORKLOAD),
        125,
        "no image hb-no-such-image",
    );
}

fn missing_engine_starts_nothing(backend: Backend) {
    let project = Project::new("");
    drop(std::os::unix::net::UnixListener::bind(project.path("dead.sock")).unwrap());
    for socket in ["absent.sock", "dead.sock"] {
        let mut command = backend.command(&project, &["--image", IMAGE], &WORKLOAD);
        command.env("DOCKER_HOST", format!("unix://{}", project.path(socket).display()));
        assert_unstarted(&mut command, 125, "no Docker engine answers");
    }
}

fn missing_bubblewrap_starts_nothing(backend: Backend) {
    let project = Project::new("");
    let mut command = backend.wrapped(&project, &["env", "PATH=/nowhere"], &[], &WORKLOAD);
    assert_unstarted(&mut command, 125, "apt install bubblewrap");
}

fn user_namespaces_turned_off_start_nothing(backend: Backend) {
    let project = Project::new("");
    // They are turned off only inside this outer namespace.
    let outer = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"];
    assert_unstarted(
        &mut backend.wrapped(&project, &outer, &[], &WORKLOAD),
        125,
        "needs user namespaces",
    );
}
