//! However a run ends, what it says of files and writes is true, and a stop works.

use std::os::fd::AsFd;
use std::process::Stdio;

use hb_tests::{Project, Running, eventually};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};
use serde_json::Value;

use crate::backend::{Backend, CONTROL, IMAGE, make_writable, shell};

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

fn download_whose_writer_is_cut_off_is_a_named_part(backend: Backend) {
    let script =
        "cd /downloads; echo all >whole; exec 3<whole; (echo half; echo up >&2; sleep 600) >cut &";
    for (ending, status) in [("signal", 143), ("stop", 143), ("timeout", 124), ("exit", 0)] {
        let project = Project::new("");
        let time = ["--timeout", if ending == "timeout" { "2" } else { "600" }];
        let mut run =
            backend.start(&project, &[OUT, CONTROL, time].concat(), &format!("{script} cat"));
        let stdin = run.take_stdin();
        run.stderr.wait_for("up\n");
        match ending {
            "signal" => run.signal(Signal::TERM),
            "stop" => drop(project.control().call("stop", Value::Null).unwrap()),
            "exit" => drop(stdin),
            _ => {}
        }
        run.finish()
            .assert_says(status, &["cut was still being written, and is saved as cut.part"]);
        assert_eq!(shell(&project, "cd out; grep . *"), "cut.part:half\nwhole:all\n", "{ending}");
    }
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
    // The disk is this run's own. It takes the state, the downloads and stdout.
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
    for (ending, status) in [("stop", 143), ("signal", 143), ("timeout", 124)] {
        let project = Project::new("");
        shell(&project, "mkdir work");
        make_writable(&project);
        let (_unread, pipe) = std::io::pipe().unwrap();
        // hb has something to say at the end, too.
        let script = "touch /downloads/a .envrc; yes >&2 & yes & wait";
        let time = ["--timeout", if ending == "timeout" { "2" } else { "600" }];
        let flags = [CONTROL, time, ["--work", "work:rw"]].concat();
        let mut command = backend.command(&project, &flags, &["sh", "-c", script]);
        command
            .stdin(Stdio::null())
            .stdout(pipe.try_clone().unwrap())
            .stderr(pipe.try_clone().unwrap());
        let mut run = Running::start_as_is(&mut command);
        wait_until_full(&pipe);
        match ending {
            "stop" => drop(project.control().call("stop", Value::Null).unwrap()),
            "signal" => run.signal(Signal::TERM),
            _ => {}
        }
        assert_eq!(run.finish().status, status, "{ending}");
    }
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

fn wait_until_full(output: &impl AsFd) {
    eventually("the output to fill", || {
        let mut polled = [PollFd::new(output, PollFlags::OUT)];
        (poll(&mut polled, Some(&Default::default())) == Ok(0)).then_some(())
    });
}

fn time_limit_ends_a_run_whose_supervisor_is_stopped(backend: Backend) {
    let project = Project::new("");
    let mut run = backend.start(&project, &["--timeout", "2"], "echo up; sleep 600");
    run.stdout.wait_for("up\n");
    run.signal(Signal::STOP);
    run.finish().assert_says(124, &["--timeout"]);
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
    command.args(backend.is_docker().then_some(["--image", IMAGE]).into_iter().flatten());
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
    done.assert_says(0, &["work/hb-policy.toml blocks is blocked", "--policy"]);
    assert_eq!(project.shop.connections(), 0);
}
