//! However a run ends, it reports files and writes truthfully, and a stop always works.

use std::os::fd::AsFd;
use std::process::Stdio;

use hb_tests::{Project, Running, eventually};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};
use serde_json::Value;

use crate::backend::{Backend, CONTROL, concurrently, make_writable, shell, with_time_limit};

crate::cases![
    download_whose_writer_is_cut_off_is_a_named_part,
    download_that_does_not_fit_in_the_sandbox_is_a_named_part,
    download_that_is_cut_off_while_it_is_copied_never_has_its_real_name,
    full_disk_leaves_a_named_part_and_a_stop_still_works where |backend| backend == Backend::BubblewrapAsRoot,
    download_that_tools_run_by_themselves_is_named,
    write_with_no_reply_is_named_as_unknown,
    stop_works_while_nobody_reads_the_output,
    stop_works_while_nobody_reads_the_terminal,
    time_limit_ends_a_run_whose_supervisor_is_stopped,
    policy_beside_a_run_that_names_none_still_blocks,
];

const OUT: [&str; 2] = ["--out", "out"];

/// The ways in which a run can end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Signal,
    Stop,
    TimeLimit,
    Exit,
}

impl Ending {
    const ALL: [Self; 4] = [Self::Signal, Self::Stop, Self::TimeLimit, Self::Exit];

    fn time_limit(self, seconds: &str) -> [&str; 2] {
        ["--timeout", if self == Self::TimeLimit { seconds } else { "600" }]
    }

    /// Ends the run, if this ending comes from outside.
    fn cause(self, project: &Project, run: &Running) {
        match self {
            Self::Signal => run.signal(Signal::TERM),
            Self::Stop => drop(project.control().call("stop", Value::Null).unwrap()),
            Self::TimeLimit | Self::Exit => {}
        }
    }

    fn status(self) -> i32 {
        match self {
            Self::Signal | Self::Stop => 143,
            Self::TimeLimit => 124,
            Self::Exit => 0,
        }
    }
}

fn download_whose_writer_is_cut_off_is_a_named_part(backend: Backend) {
    let script =
        "cd /downloads; echo all >whole; exec 3<whole; (echo half; echo up >&2; sleep 600) >cut &";
    concurrently(Ending::ALL, |ending| {
        let (project, done) = with_time_limit(|seconds| {
            let project = Project::new("");
            let flags = [OUT, CONTROL, ending.time_limit(seconds)].concat();
            let mut run = backend.start(&project, &flags, &format!("{script} cat"));
            let mut stdin = Some(run.take_stdin());
            if ending != Ending::TimeLimit {
                run.stderr.wait_for("up\n");
            }
            ending.cause(&project, &run);
            stdin.take_if(|_| ending == Ending::Exit);
            let done = run.finish();
            done.stderr.contains("up\n").then_some((project, done))
        });
        done.assert_says(
            ending.status(),
            &["cut was still being written, and is saved as cut.part"],
        );
        assert_eq!(shell(&project, "cd out; grep . *"), "cut.part:half\nwhole:all\n", "{ending:?}");
    });
}

fn download_that_does_not_fit_in_the_sandbox_is_a_named_part(backend: Backend) {
    let project = Project::new("");
    let script = "cd /downloads; echo all >whole; head -c 8m /dev/zero >big; true";
    backend
        .run(&project, &[OUT, ["--scratch", "4m"]].concat(), script)
        .assert_says(0, &["big.part"]);
    assert_eq!(shell(&project, "ls out"), "big.part\nwhole\n");
}

fn download_that_is_cut_off_while_it_is_copied_never_has_its_real_name(backend: Backend) {
    for signals in [&[Signal::TERM, Signal::INT][..], &[Signal::KILL]] {
        let project = Project::new("");
        let script = "cd /downloads; echo all >a; truncate -s 20g big";
        let mut run = backend.start(&project, &[OUT, ["--scratch", "21g"]].concat(), script);
        eventually("the copy to begin", || project.path("out/big.part").exists().then_some(()));
        signals.iter().for_each(|signal| run.signal(*signal));
        let done = run.finish();
        assert!(done.status != 0, "{done:?}");
        assert_eq!(
            done.stderr.contains("big.part is only a part"),
            signals != [Signal::KILL],
            "{done:?}"
        );
        assert_eq!(shell(&project, "ls out"), "a\nbig.part\n");
    }
}

fn full_disk_leaves_a_named_part_and_a_stop_still_works(backend: Backend) {
    let project = Project::new("writable = [SHOP]\nOPEN_SHOP");
    // A small private tmpfs holds the state, the downloads and stdout.
    let on_small_disk = "mkdir state out; mount -t tmpfs -o size=1m disk state; mkdir state/out; mount --bind state/out out
        \"$@\" >state/stdout; echo $?; ls out";
    let wrapper = ["unshare", "--mount", "sh", "-c", on_small_disk, "sh"];
    let script = "echo all >/downloads/a; head -c 2m /dev/zero >/downloads/big";
    let done =
        Running::start(&mut backend.wrapped(&project, &wrapper, &OUT, &["sh", "-c", script]))
            .finish();
    assert_eq!(done.stdout, "125\na\nbig.part\n");
    done.assert_says(0, &["big.part is only a part", "No space left"]);

    let script = format!(
        "head -c 2m /dev/zero; curl -s -d a=1 {} >&2; echo up >&2; sleep 600",
        project.shop.https("/order")
    );
    let mut run =
        Running::start(&mut backend.wrapped(&project, &wrapper, &CONTROL, &["sh", "-c", &script]));
    run.stderr.wait_for("up\n");
    project.control().call("stop", Value::Null).unwrap();
    assert_eq!(run.finish().stdout, "143\n");
}

fn download_that_tools_run_by_themselves_is_named(backend: Backend) {
    let project = Project::new("");
    let script = "cd /downloads; mkdir -p a/.git; touch report .envrc a/.git/config";
    let done = backend.run(&project, &OUT, script);
    done.assert_says(0, &[".envrc is of a kind that tools run", "a/.git/config is of a kind"]);
    assert!(!done.stderr.contains("report"), "{done:?}");
}

fn write_with_no_reply_is_named_as_unknown(backend: Backend) {
    let project = Project::new("writable = [SHOP]\nOPEN_SHOP");
    let [died, stalled] = ["/die", "/stall"].map(|path| project.shop.https(path));
    let script = format!("curl -s -o /dev/null -d a=1 {died}; curl -s -X PUT -d a=2 {stalled}");
    let mut command = backend.command(&project, &CONTROL, &["sh", "-c", &script]);
    let mut run = Running::start(command.env("HB_LOG", "error"));
    eventually("both writes", || (project.shop.log().len() == 2).then_some(()));
    project.control().call("stop", Value::Null).unwrap();
    let done = run.finish();
    for write in [format!("POST {died}"), format!("PUT {stalled}")] {
        let is_named = |line: &str| line.contains(&write) && line.contains("outcome-unknown");
        assert!(done.stderr.lines().any(is_named), "{write} in {done:?}");
    }
}

fn stop_works_while_nobody_reads_the_output(backend: Backend) {
    // The files give the supervisor something to report at the end, on the same full pipe.
    let script = "touch /downloads/a .envrc; yes >&2 & yes & wait";
    concurrently([Ending::Stop, Ending::Signal, Ending::TimeLimit], |ending| {
        let status = with_time_limit(|seconds| {
            let project = Project::new("");
            shell(&project, "mkdir work");
            make_writable(&project);
            let (_unread, pipe) = std::io::pipe().unwrap();
            let flags = [CONTROL, ending.time_limit(seconds), ["--work", "work:rw"]].concat();
            let mut command = backend.command(&project, &flags, &["sh", "-c", script]);
            command
                .stdin(Stdio::null())
                .stdout(pipe.try_clone().unwrap())
                .stderr(pipe.try_clone().unwrap());
            let mut run = Running::start_as_is(&mut command);
            if ending != Ending::TimeLimit {
                wait_until_full(&pipe);
            }
            ending.cause(&project, &run);
            let status = run.finish().status;
            is_full(&pipe).then_some(status)
        });
        assert_eq!(status, ending.status(), "{ending:?}");
    });
}

fn stop_works_while_nobody_reads_the_terminal(backend: Backend) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let (project, unread) = (Project::new(""), openpt(flags).unwrap());
    unlockpt(&unread).unwrap();
    let device = ioctl_tiocgptpeer(&unread, flags).unwrap();
    let mut command = backend.wrapped(
        &project,
        &["setsid", "--ctty"],
        &[&CONTROL[..], &["--tty"]].concat(),
        &["yes"],
    );
    let [stdin, stdout, stderr] = [(); 3].map(|()| device.try_clone().unwrap());
    let mut run = Running::start_as_is(command.stdin(stdin).stdout(stdout).stderr(stderr));
    wait_until_full(&device);
    project.control().call("stop", Value::Null).unwrap();
    assert_eq!(run.finish().status, 143);
    assert!(tcgetattr(&device).unwrap().local_modes.contains(LocalModes::ICANON));
}

fn is_full(output: &impl AsFd) -> bool {
    poll(&mut [PollFd::new(output, PollFlags::OUT)], Some(&Default::default())) == Ok(0)
}

fn wait_until_full(output: &impl AsFd) {
    eventually("the output to fill", || is_full(output).then_some(()));
}

fn time_limit_ends_a_run_whose_supervisor_is_stopped(backend: Backend) {
    let done = with_time_limit(|seconds| {
        let project = Project::new("");
        let mut run = backend.start(&project, &["--timeout", seconds], "echo up; sleep 600");
        let has_ended = || !run.stderr.text().is_empty();
        eventually("the workload", || (run.stdout.text() == "up\n" || has_ended()).then_some(()));
        run.signal(Signal::STOP);
        let was_in_time = !has_ended();
        // Otherwise the run is dropped, which kills it.
        was_in_time.then(|| run.finish())
    });
    done.assert_says(124, &["--timeout"]);
}

fn policy_beside_a_run_that_names_none_still_blocks(backend: Backend) {
    let project = Project::new("blocked = ['shop.test']");
    shell(
        &project,
        "mkdir work; echo \"blocked = ['intranet.test']\nwritable = ['other.test']\" >work/hb-policy.toml",
    );
    make_writable(&project);
    // With no terminal, there is nobody to ask.
    let mut command = backend.supervisor(&project, &["setsid", "--wait"]);
    command.args(backend.flags());
    command.args(&Project::FLAGS[2..]).args([
        "--resolve",
        "other.test=127.0.0.1",
        "--work",
        "work:rw",
    ]);
    let script = format!(
        "for name in shop intranet other; do curl -s -o /dev/null -w '%header{{hb-reason}}\n' http://$name.test:{}/; done",
        project.shop.plain_port
    );
    let done = Running::start(command.args(["--", "sh", "-c", &script])).finish();
    assert_eq!(done.stdout, "blocked-site\nblocked-site\nno-approver\n");
    done.assert_says(0, &["work/hb-policy.toml can only block", "--policy"]);
    assert_eq!(project.shop.connections(), 0);
}
