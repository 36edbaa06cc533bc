//! `--tty`: the workload has its own terminal, and the user's is restored afterwards.

use hb_tests::{Project, Pty, Running};

use crate::backend::Backend;

crate::cases![
    shell_has_job_control_and_follows_the_window,
    prompt_takes_the_terminal_back_from_a_shell,
    input_from_a_pipe_ends,
    ctrl_c_at_a_prompt_is_for_the_job_and_the_terminal_is_put_back_from_one,
    job_in_the_background_leaves_the_terminal_alone
];

fn shell_has_job_control_and_follows_the_window(backend: Backend) {
    let project = Project::new("");
    let mut pty = Pty::start(backend.command(&project, &["--tty"], &[]).env("TERM", "vt100"));
    pty.screen.wait_for("$ ");
    assert!(!pty.edits_lines());
    pty.type_keys("echo $TERM-$((6 * 7)); sh -c 'echo asleep-$((1 + 1)); exec sleep 600'\r");
    pty.screen.wait_for("vt100-42");
    pty.screen.wait_for("asleep-2");
    pty.type_keys("\x03");
    pty.screen.wait_for("^C");
    pty.resize(33, 111);
    pty.type_keys("echo status $?; until [ \"$(stty size)\" = '33 111' ]; do :; done; exit 7\r");
    let (status, screen) = pty.finish();
    assert!(status == 7 && screen.contains("status 130") && pty.edits_lines(), "{screen}");
}

fn prompt_takes_the_terminal_back_from_a_shell(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let script = format!(
        "curl -sS -d item=42 {}; read -r line; echo \"got $line\"",
        project.shop.https("/order")
    );
    let mut pty = Pty::start(&backend.command(&project, &["--tty"], &["sh", "-c", &script]));
    pty.answer(1, "y");
    pty.screen.wait_for("order placed");
    assert!(!pty.edits_lines());
    pty.type_keys("mine\r");
    assert!(pty.finish().1.contains("got mine"));
    assert_eq!(project.shop.log(), ["POST /order item=42"]);
}

fn input_from_a_pipe_ends(backend: Backend) {
    let project = Project::new("");
    let mut run = Running::start(&mut backend.command(
        &project,
        &["--tty"],
        &["sh", "-c", "test -t 0 && wc -c"],
    ));
    run.write("abc");
    assert_eq!(run.finish().stdout, "abc3\r\n");
    let mut shell = Running::start(&mut backend.command(&project, &["--tty"], &[]));
    shell.write("cat; cat; python3 -q; echo $((6 * 7))\n");
    assert!(shell.finish().stdout.contains("42"));
}

fn ctrl_c_at_a_prompt_is_for_the_job_and_the_terminal_is_put_back_from_one(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let mut pty = Pty::start(&backend.command(&project, &["--tty"], &[]));
    let order = format!("curl -d item=42 {}\r", project.shop.https("/order"));
    pty.screen.wait_for("$ ");
    pty.type_keys(&order);
    pty.screen.wait_for("[y/n] ");
    pty.type_keys("\x03");
    pty.screen.wait_for_nth("$ ", 2);
    pty.type_keys(&order);
    pty.screen.wait_for_nth("[y/n] ", 2);
    pty.process.signal(rustix::process::Signal::TERM);
    assert_eq!((pty.finish().0, pty.edits_lines(), project.shop.connections()), (143, true, 0));
}

fn job_in_the_background_leaves_the_terminal_alone(backend: Backend) {
    let project = Project::new("");
    let in_own_group = ["sh", "-c", "timeout 600 \"$@\"; exit", "sh"];
    let mut pty =
        Pty::start(&backend.wrapped(&project, &in_own_group, &["--tty"], &["echo", "ran"]));
    assert!(pty.finish().1.contains("ran"));
}
