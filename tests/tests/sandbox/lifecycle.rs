//! However a run ends, its sandbox is gone.

use std::process::Command;

use hb_tests::{Project, Running, eventually};
use rustix::process::Signal;

use crate::backend::{Backend, CONTROL, run_folder};

crate::cases![
    nothing_is_left_after_a_normal_end,
    nothing_is_left_after_kill_9_and_the_next_run_works,
    signal_is_passed_on,
    workload_that_ignores_a_signal_is_killed,
    time_limit_ends_the_run_with_124,
    stop_on_the_control_socket_ends_the_run,
];

/// Starts a workload with a daemon that has left its session, and runs `last` in it.
fn start(backend: Backend, project: &Project, flags: &[&str], last: &str) -> Running {
    // The project's name marks both processes, in the host's list.
    let mark = project.folder().display();
    let script = format!("setsid sh -c 'sleep 600; : {mark}' & {last}");
    let run = backend.start(project, &[flags, &CONTROL].concat(), &script);
    run.stdout.wait_for("up\n");
    assert!(!leftovers(backend, project).is_empty());
    run
}

fn leftovers(backend: Backend, project: &Project) -> String {
    let mark = format!(": {}", project.folder().display());
    let processes = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| std::fs::read(entry.ok()?.path().join("cmdline")).ok());
    let mut found: String = processes
        .map(|line| String::from_utf8_lossy(&line).into_owned())
        .filter(|line| line.contains(&mark))
        .collect();
    if backend.is_docker() {
        let filter = format!("label=hb.run={}", run_folder(project).file_name().unwrap().display());
        found += &Running::start(
            Command::new("docker").args(["ps", "--all", "--quiet", "--filter", &filter]),
        )
        .finish()
        .stdout;
    }
    found
}

#[track_caller]
fn assert_ends_clean(
    backend: Backend,
    project: &Project,
    mut run: Running,
    status: i32,
) -> hb_tests::Finished {
    let _still_open = run.take_stdin();
    let done = run.finish();
    assert_eq!(done.status, status, "{done:?}");
    assert_eq!(leftovers(backend, project), "");
    assert!(!project.path("control.sock").exists());
    done
}

fn nothing_is_left_after_a_normal_end(backend: Backend) {
    let project = Project::new("");
    let mut run = start(backend, &project, &[], "echo up; read -r line");
    run.write("go\n");
    assert_ends_clean(backend, &project, run, 0);
}

fn nothing_is_left_after_kill_9_and_the_next_run_works(backend: Backend) {
    let project = Project::new("");
    let mut run = start(backend, &project, &[], "echo up; sleep 600");
    run.signal(Signal::KILL);
    run.finish();
    eventually("the sandbox to go", || leftovers(backend, &project).is_empty().then_some(()));
    assert_eq!(backend.run(&project, &CONTROL, "echo again").stdout, "again\n");
}

fn signal_is_passed_on(backend: Backend) {
    let project = Project::new("");
    let run =
        start(backend, &project, &[], "trap 'echo tidied; exit 3' TERM; echo up; sleep 600 & wait");
    run.signal(Signal::TERM);
    assert_eq!(assert_ends_clean(backend, &project, run, 3).stdout, "up\ntidied\n");
}

fn workload_that_ignores_a_signal_is_killed(backend: Backend) {
    let project = Project::new("");
    let run = start(backend, &project, &[], "trap '' INT; echo up; sleep 600");
    run.signal(Signal::INT);
    assert_ends_clean(backend, &project, run, 130);
}

fn time_limit_ends_the_run_with_124(backend: Backend) {
    let project = Project::new("");
    let script = format!("sleep 600; : {}", project.folder().display());
    let run = backend.start(&project, &["--timeout", "1"], &script);
    assert_ends_clean(backend, &project, run, 124).assert_says(124, &["--timeout"]);
}

fn stop_on_the_control_socket_ends_the_run(backend: Backend) {
    let project = Project::new("");
    let run = start(backend, &project, &[], "echo up; sleep 600");
    project.control().call("stop", serde_json::Value::Null).unwrap();
    assert_ends_clean(backend, &project, run, 143);
}
