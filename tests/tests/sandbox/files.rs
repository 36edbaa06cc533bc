//! A writable work folder, and downloads.

use hb_tests::{Project, Running};
use rustix::process::Signal;

use crate::backend::{Backend, CONTROL, is_root, make_writable, shell};

crate::cases![
    writable_work_folder_cannot_change_the_policy_or_state,
    writable_work_folder_is_refused_where_hbs_files_cannot_be_guarded,
    policy_that_the_host_replaces_ends_a_run_that_could_write_to_it,
    downloads_cannot_execute_and_arrive_as_plain_files,
    downloads_replace_and_follow_nothing_in_the_out_folder,
    downloads_over_the_cap_are_left_out_and_the_rest_arrive,
    downloads_arrive_when_the_run_is_ended_from_outside,
    downloads_arrive_when_they_have_filled_the_memory_limit where |backend: Backend| !backend.is_plain_bubblewrap(),
    downloads_whose_names_all_sanitize_alike_arrive,
    downloads_that_cannot_be_saved_are_reported,
];

const WRITABLE: [&str; 2] = ["--work", ".:rw"];
const OUT: [&str; 2] = ["--out", "out"];

fn writable_work_folder_cannot_change_the_policy_or_state(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    shell(
        &project,
        "mkdir -p deep/er state; echo '# narrow' >deep/er/within.toml; ln hb-policy.toml twin.toml",
    );
    make_writable(&project);
    let files = "cat hb-policy.toml deep/er/within.toml shop-ca.pem";
    let before = shell(&project, files);
    let script = "echo new >made.txt; echo new >deep/er/made.txt
        try() { (eval \"$1\") 2>/dev/null && echo could: $1; }
        for file in hb-policy.toml twin.toml deep/er/within.toml shop-ca.pem control.sock; do
          try \"echo x >>$file\"; try \"rm $file\"; try \"mv $file moved\"
          try \"cp made.txt new; mv -f new $file\"; try \"chmod 666 $file\"
        done
        for folder in deep deep/er state home; do try \"mv $folder moved\"; done
        try 'touch state/answers.json'; try 'mkdir -p home/projects'; cat hb-policy.toml deep/er/within.toml shop-ca.pem";
    let flags = [&WRITABLE[..], &CONTROL, &["--within", "deep/er/within.toml"]].concat();
    let done = backend.run(&project, &flags, script);
    assert_eq!((done.stdout.as_str(), done.stderr.as_str()), (before.as_str(), ""));
    assert_eq!(shell(&project, "cat made.txt deep/er/made.txt; ls home"), "new\nnew\n");
    assert_eq!(shell(&project, files), before);
}

fn writable_work_folder_is_refused_where_hbs_files_cannot_be_guarded(backend: Backend) {
    let project = Project::new("");
    if is_root() && !backend.is_plain_bubblewrap() {
        backend
            .run(&project, &WRITABLE, "true")
            .assert_says(125, &["cannot write to the work folder", "chown"]);
    }
    shell(
        &project,
        "rm -rf state home; mkdir real; touch real/within.toml; ln -s real link; ln -s link/within.toml top.toml",
    );
    make_writable(&project);
    for (flags, said) in [
        (["--within", "link/within.toml"], "link is a link"),
        (["--within", "top.toml"], "is a link"),
        (["--audit", "audit.jsonl"], "the audit log is in the writable work folder"),
        (["--out", "state/out"], "inside hb's state"),
    ] {
        let done = backend.run(&project, &[WRITABLE, flags].concat(), "echo started");
        done.assert_says(125, &[said, "help:"]);
        assert_eq!(done.stdout, "");
    }
}

fn policy_that_the_host_replaces_ends_a_run_that_could_write_to_it(backend: Backend) {
    let project = Project::new("");
    make_writable(&project);
    let mut run = backend.start(&project, &WRITABLE, "echo up; sleep 600");
    run.stdout.wait_for("up\n");
    shell(&project, "rm hb-policy.toml; touch hb-policy.toml");
    run.finish().assert_says(125, &["hb-policy.toml was replaced", "check its content"]);
}

/// Each thing below `out`: its kind, whether anyone may run it, its links and its name.
fn listing(project: &Project) -> String {
    shell(
        project,
        r"cd out; find . -mindepth 1 -type d -printf 'd %P\n' -o -perm /7111 -printf 'runs %P\n' -o -printf '%y%n %P\n' | LC_ALL=C sort",
    )
}

fn downloads_cannot_execute_and_arrive_as_plain_files(backend: Backend) {
    let project = Project::new("");
    let script = r#"cd /downloads; cp /usr/bin/true tool; chmod 4755 tool; ./tool 2>/dev/null; echo $?
        ln tool twin; ln -s /etc/passwd link; ln -s / root; mkfifo pipe; : >empty
        mkdir -p a/b; seq 500000 >'a/b/請求 書.txt'; echo odd >"$(printf 'x\033[2J\ny')"; chmod 0 a/b/* a/b; exit 3"#;
    let done = backend.run(&project, &OUT, script);
    done.assert_says(
        3,
        &[
            "link is not a regular file",
            "pipe is not a regular file",
            r"x\u{1b}[2J\ny was saved as x_[2J_y",
        ],
    );
    assert_eq!(done.stdout, "126\n");
    assert_eq!(
        listing(&project),
        "d a\nd a/b\nf1 a/b/請求 書.txt\nf1 empty\nf1 tool\nf1 twin\nf1 x_[2J_y\n"
    );
    shell(&project, "seq 500000 | cmp - out/a/b/*");
}

fn downloads_replace_and_follow_nothing_in_the_out_folder(backend: Backend) {
    let project = Project::new("");
    shell(&project, "mkdir -p out/folder beside; echo mine >out/report.pdf");
    make_writable(&project);
    let script = "ln -s ../planted out/file; ln -s ../beside out/linked; mv out held; ln -s beside out
        cd /downloads; mkdir folder linked; for file in report.pdf file folder/new linked/new; do echo theirs >$file; done";
    backend
        .run(&project, &[WRITABLE, OUT].concat(), script)
        .assert_says(0, &["report.pdf was saved as report (1).pdf"]);
    let found = shell(
        &project,
        "cat held/report.pdf; grep -rl theirs held beside | LC_ALL=C sort; test ! -e planted",
    );
    assert_eq!(
        found,
        "mine\nheld/file (1)\nheld/folder (1)/new\nheld/linked (1)/new\nheld/report (1).pdf\n"
    );
    for out in ["out", "out/", "out/deeper", "held/../out/."] {
        backend
            .run(&project, &["--out", out], "touch /downloads/planted")
            .assert_says(125, &["a link to beside"]);
    }
    assert_eq!(shell(&project, "ls beside"), "");
}

fn downloads_over_the_cap_are_left_out_and_the_rest_arrive(backend: Backend) {
    let project = Project::new("");
    let script = "cd /downloads; truncate -s 100g holes; head -c 3m /dev/zero >one; ln one two; echo small >zebra";
    let done = backend.run(&project, &[OUT, ["--scratch", "4m"]].concat(), script);
    done.assert_says(
        125,
        &["holes is over a limit", "two is over a limit", "--out takes 4.00 MiB", "--scratch"],
    );
    assert_eq!(listing(&project), "f1 one\nf1 zebra\n");
}

fn downloads_arrive_when_the_run_is_ended_from_outside(backend: Backend) {
    let project = Project::new("");
    let start = |name: &str| {
        let script = format!("trap '' INT; echo kept >/downloads/{name}; echo up; sleep 600");
        let run = backend.start(&project, &[OUT, CONTROL].concat(), &script);
        run.stdout.wait_for("up\n");
        run
    };
    let mut run = start("interrupted");
    run.signal(Signal::INT);
    run.finish().assert_says(130, &[]);
    let mut run = start("stopped");
    project.control().call("stop", serde_json::Value::Null).unwrap();
    run.finish().assert_says(143, &[]);
    assert_eq!(shell(&project, "cat out/interrupted out/stopped"), "kept\nkept\n");
}

fn downloads_arrive_when_they_have_filled_the_memory_limit(backend: Backend) {
    let project = Project::new("");
    let script = "echo kept >/downloads/report; exec head -c 200m /dev/zero >/downloads/big";
    backend
        .run(&project, &[OUT, ["--memory", "32m"]].concat(), script)
        .assert_says(137, &["memory limit", "that file is incomplete"]);
    assert_eq!(listing(&project), "f1 big\nf1 report\n");
}

fn downloads_whose_names_all_sanitize_alike_arrive(backend: Backend) {
    let project = Project::new("");
    let script = "perl -e 'for $a (1..30) { for $b (1..30) { for $c (1..10) { open F, q(>), q(/downloads/) . pack q(C3), $a, $b, $c }}}'";
    backend.run(&project, &OUT, script).assert_says(0, &["more downloads were renamed"]);
    assert_eq!(shell(&project, "ls out | wc -l"), "9000\n");
}

fn downloads_that_cannot_be_saved_are_reported(backend: Backend) {
    let project = Project::new("");
    backend.run(&project, &[], "touch /downloads/a").assert_says(0, &["give --out"]);
    let mut stopped = backend.start(&project, &CONTROL, "touch /downloads/a; echo up; sleep 600");
    stopped.stdout.wait_for("up\n");
    project.control().call("stop", serde_json::Value::Null).unwrap();
    stopped.finish().assert_says(143, &["give --out"]);
    let mut command = backend.command(&project, &["--out", "shop-ca.pem"], &["echo", "started"]);
    let done = Running::start(&mut command).finish();
    done.assert_says(125, &["cannot use --out shop-ca.pem"]);
    assert_eq!(done.stdout, "");
}
