//! What can be done with a run while it lasts, and saved commands.

use hb_tests::{Finished, Project, Pty, Running};
use serde_json::json;

use crate::backend::{Backend, CONTROL, make_writable, shell};

crate::cases![
    published_port_leads_to_the_sandboxs_server_on_loopback_only,
    exec_has_its_own_stdio_and_exit_status,
    exec_gives_a_second_terminal_and_its_job_ends_with_it,
    terminal_and_control_socket_can_both_answer where Backend::is_plain_bubblewrap,
    full_screen_program_is_drawn_again_after_a_prompt where Backend::is_plain_bubblewrap,
    workload_reads_its_refusals_with_causes_and_next_steps,
    saved_command_runs_in_its_own_folder_from_anywhere where Backend::is_plain_bubblewrap,
];

fn supervisor(backend: Backend, project: &Project, words: &[&str]) -> Finished {
    Running::start(backend.bare(project, &[]).args(words)).finish()
}

fn published_port_leads_to_the_sandboxs_server_on_loopback_only(backend: Backend) {
    let project = Project::new("writable = ['localhost:9000']");
    let serve = "cd /tmp; head -c 3000000 /dev/zero >file; exec python3 -um http.server --bind 127.0.0.1 8000";
    let run = backend.start(&project, &["--publish=0:8000"], serve);
    run.stdout.wait_for("Serving");
    let notice = run.stderr.wait_for("\n");
    let address =
        notice.lines().next().unwrap().split_once("port 8000 of the sandbox is at ").unwrap().1;
    assert!(address.starts_with("127.0.0.1:"));
    assert_eq!(
        shell(&project, &format!("curl --noproxy '*' -sS http://{address}/file | wc -c")),
        "3000000\n"
    );
    let taken = format!("--publish={}:80", &address["127.0.0.1:".len()..]);
    backend.run(&project, &[&taken], "true").assert_says(125, &["cannot publish", "in use"]);
    backend
        .run(&project, &["--publish=0:9000"], "true")
        .assert_says(125, &["the policy leads it out"]);
    backend
        .run(&project, &["--publish=0.0.0.0:80:80"], "true")
        .assert_says(125, &["always published on 127.0.0.1"]);
}

fn exec_has_its_own_stdio_and_exit_status(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    supervisor(backend, &project, &["exec", "true"]).assert_says(125, &["no run of yours"]);
    let mut run =
        backend.start(&project, &["--env=A=1"], "echo shared >/tmp/file; echo ready; cat");
    run.stdout.wait_for("ready");
    let script = format!(
        "cat - /tmp/file; curl -s {}; echo problem $A >&2; exit 7",
        project.shop.https("/items")
    );
    let mut exec =
        Running::start(backend.bare(&project, &[]).args(["exec", "--", "sh", "-c", &script]));
    exec.write("input\n");
    let done = exec.finish();
    assert_eq!(
        (done.status, done.stdout.as_str(), done.stderr.as_str()),
        (7, "input\nshared\n42: a teapot, in stock\n", "problem 1\n")
    );
    supervisor(backend, &project, &["exec", "no-such-program"])
        .assert_says(127, &["cannot run no-such-program"]);
    supervisor(backend, &project, &["exec", "sh", "-c", "kill -9 $$"]).assert_says(137, &[]);

    shell(&project, "mkdir one two");
    make_writable(&project);
    let of_one = backend.start(&project, &["--work=one"], "echo ready; cat");
    of_one.stdout.wait_for("ready");
    let exec_in = |folder: &str| {
        let mut exec = backend.bare(&project, &[]);
        Running::start(
            exec.args(["exec", "test", "-e", "/tmp/file"]).current_dir(project.path(folder)),
        )
        .finish()
    };
    exec_in("one").assert_says(1, &[]);
    exec_in("two").assert_says(0, &[]);

    let second = backend.start(&project, &CONTROL, "echo ready; cat");
    second.stdout.wait_for("ready");
    supervisor(backend, &project, &["exec", "true"]).assert_says(125, &["several runs", "--run"]);
    supervisor(backend, &project, &["exec", CONTROL[0], CONTROL[1], "test", "-e", "/tmp/file"])
        .assert_says(1, &[]);
    assert_eq!((run.finish().stdout.as_str(), run.stderr.text().as_str()), ("ready\n", ""));
}

fn exec_gives_a_second_terminal_and_its_job_ends_with_it(backend: Backend) {
    let project = Project::new("");
    let script = "mkfifo /tmp/job; echo ready; cat /tmp/job; echo job has ended; cat";
    // The job must end even in a run that ignores hang-ups.
    let run =
        Running::start(&mut backend.wrapped(&project, &["nohup"], &[], &["sh", "-c", script]));
    run.stdout.wait_for("ready");
    let mut terminal = Pty::start(backend.bare(&project, &[]).arg("exec"));
    terminal.screen.wait_for("$ ");
    terminal.resize(31, 99);
    terminal.type_keys("until [ \"$(stty size)\" = '31 99' ]; do :; done; exit 5\r");
    assert_eq!(terminal.finish().0, 5);
    assert!(terminal.edits_lines());

    let job = Running::start(backend.bare(&project, &[]).args([
        "exec",
        "sh",
        "-c",
        "exec 3>/tmp/job; echo open; sleep 1000",
    ]));
    job.stdout.wait_for("open");
    drop(job);
    run.stdout.wait_for("job has ended");
}

fn terminal_and_control_socket_can_both_answer(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let script = format!("for n in 1 2; do curl -sd n=$n {}; done", project.shop.https("/order"));
    let mut terminal = Pty::start(&backend.command(&project, &CONTROL, &["sh", "-c", &script]));
    let mut control = project.control();
    let first = control.next("hold");
    terminal.answer(1, "y");
    control.expect_settled(&first, "sent");
    terminal.screen.wait_for_nth("[y/n] ", 2);
    control.settle_next(json!({ "allow": false }), "denied");
    assert!(terminal.finish().1.contains("This question is gone"));
    assert_eq!(project.shop.log(), ["POST /order n=1"]);

    let mut terminal =
        Pty::start(&backend.command(&project, &["--no-prompt"], &["sh", "-c", &script]));
    assert!(terminal.finish().1.contains("no-approver"));
}

fn full_screen_program_is_drawn_again_after_a_prompt(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let script = "echo the-files-text >/tmp/file; exec vi /tmp/file";
    let mut terminal = Pty::start(
        backend.command(&project, &["--tty"], &["sh", "-c", script]).env("TERM", "xterm"),
    );
    terminal.screen.wait_for("the-files-text");
    let mut write = Running::start(backend.bare(&project, &[]).args([
        "exec",
        "curl",
        "-sd",
        "a=1",
        &project.shop.https("/order"),
    ]));
    let drawn_before = terminal.answer(1, "y").matches("the-files-text").count();
    terminal.screen.wait_for_nth("the-files-text", drawn_before + 1);
    assert_eq!(write.finish().stdout, "order placed\n");
}

fn workload_reads_its_refusals_with_causes_and_next_steps(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let intranet = project.shop.https("/items?token=hunter2").replace("shop", "intranet");
    let script = format!(
        "hb-refusals; git ls-remote '{intranet}' 2>/dev/null; curl -so /dev/null -d a=1 {}; hb-refusals >/tmp/list
         curl -s http://hb.internal/refusals | cmp - /tmp/list && cat /tmp/list",
        project.shop.https("/order")
    );
    let done = backend.run(&project, &[], &script);
    let lines: Vec<_> = done.stdout.lines().collect();
    assert_eq!((lines.len(), lines[0]), (7, "hb has refused nothing in this run."), "{done:?}");
    assert!(
        lines[1].contains("private-address: GET https://intranet.test")
            && lines[3].contains("[[private]]")
    );
    assert!(
        lines[4].contains("no-approver: POST")
            && lines[5].starts_with("  cause: ")
            && lines[6].starts_with("  next: ")
    );
    assert!(!done.stdout.contains("hunter2") && !done.stdout.contains("127.0.0.1"));
    backend.run(&project, &["--for-browser"], "hb-refusals").assert_says(1, &["does not show"]);
}

fn saved_command_runs_in_its_own_folder_from_anywhere(backend: Backend) {
    let project = Project::new("");
    shell(&project, "mkdir app elsewhere");
    make_writable(&project);
    let saving = backend.run(
        &project,
        &["--save", "agent", "--work", "app:rw", "-e", "A=a b"],
        "touch ran; echo $PWD $A $B",
    );
    saving.assert_says(0, &["run --saved agent"]);
    assert_eq!(shell(&project, "ls -A app"), "");
    let saved = |words: &[&str]| {
        Running::start(
            backend.supervisor(&project, &[]).args(words).current_dir(project.path("elsewhere")),
        )
        .finish()
    };
    assert_eq!(
        saved(&["--saved=agent", "-e", "B=c"]).stdout,
        format!("{} a b c\n", project.path("app").display())
    );
    assert_eq!(saved(&["--saved", "agent", "--work=app", "--", "ls"]).stdout, "ran\n");
    for secret in ["API_TOKEN=hunter2", "DATABASE=postgres://me:hunter2@db.test/app"] {
        saved(&["--save=other", "-e", secret, "true"]).assert_says(125, &["looks like a secret"]);
    }
    assert!(
        supervisor(backend, &project, &["saved", "list"])
            .stdout
            .contains("--work app:rw -e 'A=a b' -- sh -c")
    );
    supervisor(backend, &project, &["saved", "remove", "agent"]).assert_says(0, &[]);
    saved(&["--saved=agent"]).assert_says(125, &["no command is saved as agent"]);
}
