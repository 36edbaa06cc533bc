//! However a run ends, its sandbox is gone.

use std::collections::HashSet;
use std::process::Command;

use hb_tests::{Control, Project, Running, binary, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::backend::{Backend, CONTROL, IMAGE, run_folder, shell};

crate::cases![
    nothing_is_left_after_a_normal_end,
    nothing_is_left_after_kill_9_and_the_next_run_works,
    guest_that_will_not_end_is_removed_after_kill_9,
    signal_is_passed_on,
    workload_that_ignores_a_signal_is_killed,
    time_limit_ends_the_run_with_124,
    stop_on_the_control_socket_ends_the_run,
    run_ends_with_its_parent,
    run_ends_if_its_parent_died_before_it_began,
    ctrl_z_stops_the_workload_too,
    run_outlives_the_thread_that_started_it,
    twenty_runs_share_no_hold_ca_or_file,
    gc_removes_what_a_killed_run_left_and_never_a_live_run where Backend::is_docker,
    gc_removes_the_cgroups_of_a_supervisor_that_has_gone where |backend| backend == Backend::BubblewrapAsRoot,
];

/// Starts a workload with a daemon that has left its session, and runs `last` in it.
fn start(backend: Backend, project: &Project, flags: &[&str], last: &str) -> Running {
    // The project's name marks both processes, in the host's list.
    let mark = project.folder().display();
    let script = format!("setsid sh -c 'sleep 600; : {mark}' & {last}");
    let run = backend.start(project, &[flags, &CONTROL].concat(), &script);
    run.stdout.wait_for("up\n");
    assert!(!leftovers(backend, project).is_empty());
    note_cgroups(project, &run);
    run
}

/// Lists the run's cgroups in the project, for `leftovers`.
fn note_cgroups(project: &Project, run: &Running) {
    shell(
        project,
        &format!("find /sys/fs/cgroup -type d -name 'hb.*.{}.*' >cgroups || true", run.pid()),
    );
}

/// The process with exactly this command line.
fn process_with(line: &str) -> Option<u32> {
    let mut pids = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.find(|pid| {
        std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|found| found == line.as_bytes())
    })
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
    let cgroups = std::fs::read_to_string(project.path("cgroups")).unwrap_or_default();
    found.extend(cgroups.lines().filter(|folder| std::path::Path::new(folder).exists()));
    let run = || format!("hb.run={}", run_folder(project).file_name().unwrap().display());
    if backend.is_kubernetes() {
        found += &hb_tests::machines::administer(&format!("kubectl get pods -o name -l {}", run()));
    } else if backend.has_image() {
        let script = format!("docker ps -aq -f label={0}; docker volume ls -q -f label={0}", run());
        found += &Running::start(backend.point_at(Command::new("sh").args(["-ec", &script])))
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
    eventually("its socket to go", || (!project.path("control.sock").exists()).then_some(()));
    assert_eq!(backend.run(&project, &CONTROL, "echo again").stdout, "again\n");
}

fn guest_that_will_not_end_is_removed_after_kill_9(backend: Backend) {
    let project = Project::new("");
    // Like a compromised guest, this one does not die with bubblewrap. It is then stopped, so that
    // it cannot exit by itself.
    let lax = "#!/bin/sh\nfor word; do shift; [ $word = --die-with-parent ] || set -- \"$@\" \"$word\"; done; exec /usr/bin/bwrap \"$@\"";
    let path = crate::backend::fake_bwrap(&project, lax);
    let script = format!("echo up; sleep 600; : {}", project.folder().display());
    let mut run = Running::start(&mut backend.wrapped(
        &project,
        &["env", &path],
        &[],
        &["sh", "-c", &script],
    ));
    run.stdout.wait_for("up\n");
    let workload = process_with(&format!("sh\0-c\0{script}\0")).unwrap();
    let guest = shell(&project, &format!("sed -n 's/^PPid:.//p' /proc/{workload}/status"));
    kill_process(Pid::from_raw(guest.trim().parse().unwrap()).unwrap(), Signal::STOP).unwrap();
    note_cgroups(&project, &run);
    run.signal(Signal::KILL);
    run.finish();
    eventually("the sandbox to go", || leftovers(backend, &project).is_empty().then_some(()));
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
    project.control().call("stop", Value::Null).unwrap();
    assert_ends_clean(backend, &project, run, 143);
}

fn run_ends_with_its_parent(backend: Backend) {
    let project = Project::new("");
    let script = format!("trap '' HUP; echo up; sleep 600; : {}", project.folder().display());
    let parent = ["nohup", "sh", "-c", "\"$@\"; exit", "sh"];
    let mut run =
        Running::start(&mut backend.wrapped(&project, &parent, &CONTROL, &["sh", "-c", &script]));
    run.stdout.wait_for("up\n");
    let _still_open = run.take_stdin();
    run.signal(Signal::KILL);
    eventually("the run to go", || leftovers(backend, &project).is_empty().then_some(()));
    assert!(!project.path("control.sock").exists());
}

fn run_ends_if_its_parent_died_before_it_began(backend: Backend) {
    let project = Project::new("");
    let late = [
        "setsid",
        "sh",
        "-c",
        "(while kill -0 $$ 2>/dev/null; do sleep 0.01; done; exec \"$@\") &",
        "sh",
    ];
    let script = format!("sleep 600; : {}", project.folder().display());
    Running::start(&mut backend.wrapped(&project, &late, &[], &["sh", "-c", &script])).finish();
    eventually("the run to go", || leftovers(backend, &project).is_empty().then_some(()));
}

fn ctrl_z_stops_the_workload_too(backend: Backend) {
    let project = Project::new("");
    let mut run = start(backend, &project, &[], "echo up; read -r line; echo done");
    let is_stopped = |pid: u32| {
        std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("(stopped)")
    };
    run.signal(Signal::TSTP);
    let daemon = format!("sh\0-c\0sleep 600; : {}\0", project.folder().display());
    eventually("both to stop", || {
        (is_stopped(run.pid()) && is_stopped(process_with(&daemon)?)).then_some(())
    });
    run.signal(Signal::CONT);
    run.write("go\n");
    assert_eq!(assert_ends_clean(backend, &project, run, 0).stdout, "up\ndone\n");
}

fn run_outlives_the_thread_that_started_it(backend: Backend) {
    let project = Project::new("");
    let starting = || start(backend, &project, &[], "echo up; read -r line; sleep 1; echo done");
    let mut run = std::thread::scope(|scope| scope.spawn(starting).join().unwrap());
    run.write("go\n");
    assert_eq!(assert_ends_clean(backend, &project, run, 0).stdout, "up\ndone\n");
}

fn twenty_runs_share_no_hold_ca_or_file(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let start = |n: usize| {
        let script = format!(
            "for place in /tmp /dev/shm ~; do touch $place/mark{n}; done; curl -s -o /dev/null -d item={n} {}
             echo $HB_CA_SPKI; ls /tmp /dev/shm ~ | grep mark | uniq",
            project.shop.https("/order")
        );
        backend.start(&project, &["--control", &format!("{n}.sock")], &script)
    };
    let mut runs: Vec<_> = (0..20).map(start).collect();
    let mut controls: Vec<_> =
        (0..20).map(|n| Control::connect(&project.path(&format!("{n}.sock")))).collect();
    let holds: Vec<_> = controls.iter_mut().map(|control| control.next("hold")).collect();
    let mut keys = HashSet::new();
    for (n, (run, control)) in runs.iter_mut().zip(&mut controls).enumerate() {
        assert_eq!(holds[n]["preview"], format!("item={n}"));
        assert_eq!(control.call("holds", Value::Null).unwrap(), json!({ "holds": [holds[n]] }));
        assert!(control.answer(&holds[(n + 1) % 20], true).is_err());
        control.answer(&holds[n], n == 7).unwrap();
        let said = run.finish().stdout;
        let (key, marks) = said.split_once('\n').unwrap();
        assert!(keys.insert(key.to_owned()) && marks == format!("mark{n}\n"), "{said}");
    }
    assert_eq!(project.shop.log(), ["POST /order item=7"]);
}

fn gc_removes_what_a_killed_run_left_and_never_a_live_run(backend: Backend) {
    let docker = |words: &[&str]| {
        Running::start(Command::new("docker").args(words)).finish().stdout.trim().to_owned()
    };
    let gc = |flags: &[&str]| -> Value {
        let done = Running::start(
            Command::new(binary("hb-supervisor")).args(["gc", "--json"]).args(flags),
        )
        .finish();
        serde_json::from_str(&done.stdout).unwrap_or_else(|_| panic!("{done:?}"))
    };
    let project = Project::new("");
    let mut run = start(backend, &project, &[], "echo up; read -r line; echo done");
    let live = run_folder(&project).file_name().unwrap().display().to_string();
    let owner = docker(&[
        "inspect",
        "--format",
        "{{index .Config.Labels \"hb.owner\"}}",
        &format!("hb-{live}"),
    ]);
    // As a run leaves it that is killed between making its container and starting it.
    let name = format!("{live}-unstarted");
    let labels = [format!("--label=hb.run={name}"), format!("--label=hb.owner={owner}")];
    let unstarted = docker(&["create", "--network=none", &labels[0], &labels[1], IMAGE, "true"]);
    let exists =
        || !docker(&["ps", "--all", "--quiet", "--filter", &format!("id={unstarted}")]).is_empty();
    let lists = |report: &Value, key: &str, run: &str| {
        report[key].as_array().unwrap().contains(&json!(run))
    };

    let report = gc(&[]);
    assert!(lists(&report, "live", &live) && lists(&report, "live", &name) && exists(), "{report}");
    run.write("go\n");
    assert_eq!(assert_ends_clean(backend, &project, run, 0).stdout, "up\ndone\n");
    assert!(lists(&gc(&["--dry-run"]), "removed", &name) && exists());
    assert!(lists(&gc(&[]), "removed", &name) && !exists());
}

fn gc_removes_the_cgroups_of_a_supervisor_that_has_gone(backend: Backend) {
    let project = Project::new("");
    let mut run = start(backend, &project, &[], "echo up; read -r line; echo done");
    let live = shell(&project, "head -n 1 cgroups");
    // The same process id with another time of starting is another process.
    let left = std::path::Path::new(live.trim()).with_extension("1");
    std::fs::create_dir(&left).unwrap();
    Running::start(backend.bare(&project, &[]).arg("gc").env("DOCKER_HOST", "unix:///no/engine"))
        .finish();
    assert!(!left.exists() && std::path::Path::new(live.trim()).exists());
    run.write("go\n");
    assert_eq!(assert_ends_clean(backend, &project, run, 0).stdout, "up\ndone\n");
}
