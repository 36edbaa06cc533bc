//! Folders that travel over the link, and the link itself when it breaks.

use std::time::{Duration, Instant};

use hb_tests::{Project, Running, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::backend::{Backend, CONTROL, concurrently, make_writable, shell};

crate::cases![
    changes_come_back_with_run_bits_and_links_that_stay_inside where Backend::is_remote,
    hidden_file_never_leaves_and_a_protected_one_takes_no_change where Backend::is_remote,
    file_that_changed_on_both_sides_keeps_yours where Backend::is_remote,
    repository_comes_back_whole_or_not_at_all where Backend::is_remote,
    moved_file_is_never_lost where Backend::is_remote,
    changes_come_back_after_ctrl_c where Backend::is_remote,
    what_needs_this_machine_is_refused_at_the_start where Backend::is_remote,
    silent_sandbox_ends_the_run_with_its_writes_accounted_for_and_the_folder_whole where Backend::is_remote,
    sandbox_ends_by_itself_when_its_supervisor_freezes_with_full_buffers where Backend::is_remote,
];

const WRITABLE: [&str; 2] = ["--work", "app:rw"];

fn project(script: &str) -> Project {
    let project = Project::new(Project::READ_ONLY);
    shell(&project, &format!("mkdir app; cd app; {script}"));
    make_writable(&project);
    project
}

fn listing(project: &Project) -> String {
    shell(project, "cd app; find . -mindepth 1 -printf '%P %y %m %l\\n' | sort; grep -r . | sort")
}

/// The first process of the sandbox whose workload has the project's path in its command line. The
/// other machine's processes are visible here.
fn guest_of(project: &Project) -> Option<Pid> {
    let mark = format!(": {}", project.folder().display());
    std::fs::read_dir("/proc").unwrap().flatten().find_map(|process| {
        std::fs::read_to_string(process.path().join("cmdline"))
            .ok()
            .filter(|line| line.starts_with("sh\0") && line.contains(&mark))?;
        let status = std::fs::read_to_string(process.path().join("status")).ok()?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim();
        std::fs::read_to_string(format!("/proc/{parent}/cmdline"))
            .ok()
            .filter(|line| line.starts_with("/.hb/"))?;
        Pid::from_raw(parent.parse().ok()?)
    })
}

fn changes_come_back_with_run_bits_and_links_that_stay_inside(backend: Backend) {
    let project = project(
        "mkdir -p gone/deep was-folder; for f in edited same tool gone/deep/a was-file was-folder/a; do echo old >$f; done
         ln gone/deep/a gone/twin; ln -s /etc/hostname outward; touch -d 2020-01-01 same",
    );
    let script = "date -r same +%Y; echo new >>edited; chmod +x tool; rm -r gone was-folder was-file
        echo file >was-folder; mkdir -p was-file/in; printf x >'was-file/in/a b\n'; chmod 4777 was-file/in/*
        ln -s ../../tool was-file/in/up; ln -s ../hb-policy.toml out; ln -s /etc abs; mkfifo pipe";
    let done = backend.run(&project, &WRITABLE, script);
    done.assert_says(0, &["lead out of the folder", "\n  abs\n  out"]);
    assert_eq!(done.stdout, "2020\n");
    let expected = " f 755 \nedited f 644 \noutward l 777 /etc/hostname\nsame f 644 \ntool f 755 \nwas-file d 755 \n\
        was-file/in d 755 \nwas-file/in/a b\nwas-file/in/up l 777 ../../tool\nwas-folder f 644 \n";
    let found =
        shell(&project, "cd app; find . -mindepth 1 -printf '%P %y %m %l\\n' | LC_ALL=C sort");
    assert_eq!(found, expected);
    assert_eq!(
        shell(
            &project,
            "cd app; cat edited was-folder; date -r same +%Y; find . ! -user $(stat -c %u .)"
        ),
        "old\nnew\nfile\n2020\n"
    );
}

fn hidden_file_never_leaves_and_a_protected_one_takes_no_change(backend: Backend) {
    let project = project(
        "git init -q; echo KEY=hunter2 >.env; echo .env >.gitignore; git remote add o https://a:hunter2@git.test/r",
    );
    let before = listing(&project);
    // The copy's modes are the workload's own to change.
    let script =
        "chmod -R u+rwX .; grep -r hunter2 . ; echo KEY=mine >.env; echo '[alias]' >>.git/config
        echo evil >.git/hooks/pre-commit; rm .git/hooks/*.sample; echo tried";
    for work in ["app:rw", "app"] {
        let done = backend.run(
            &project,
            &["--work", work],
            &format!("{script}; [ {work} = app:rw ] || echo x >new"),
        );
        done.assert_says(
            0,
            if work == "app" { &[] } else { &["were dropped", ".git/hooks/pre-commit"] },
        );
        assert_eq!((done.stdout.as_str(), listing(&project)), ("tried\n", before.clone()));
    }
}

fn file_that_changed_on_both_sides_keeps_yours(backend: Backend) {
    let project = project(
        "mkdir folder; for f in both removed-there removed-here only-there folder/a; do echo old >$f; done",
    );
    let script = "for f in both removed-here only-there new; do echo theirs >$f; done; rm -r removed-there folder; echo up; cat";
    let mut run = backend.start(&project, &WRITABLE, script);
    run.stdout.wait_for("up");
    shell(
        &project,
        "cd app; for f in both removed-there new folder/later; do echo mine >$f; done; rm removed-here",
    );
    run.finish().assert_says(
        125,
        &["both\n  folder\n  new\n  removed-here\n  removed-there\n", "state/set-aside/"],
    );
    assert_eq!(
        shell(&project, "cd app; grep -r . | sort"),
        "both:mine\nfolder/later:mine\nnew:mine\nonly-there:theirs\nremoved-there:mine\n"
    );
    assert_eq!(
        shell(&project, "cd state/set-aside/*/$PWD/app; grep -r . | sort"),
        "both:theirs\nnew:theirs\nremoved-here:theirs\n"
    );
}

fn repository_comes_back_whole_or_not_at_all(backend: Backend) {
    const GIT: &str = "git -c safe.directory='*' -c user.name=a -c user.email=a@a.test";
    let (commit, packed) =
        ("echo 2 >a; GIT commit -qam two", "echo 2 >a; GIT commit -qam two; GIT gc -q");
    let refresh = "touch -d 2020-01-01 b; GIT status; chown --reference . .git/index";
    // After the first part, each of the 256 folders for objects is there.
    let [plain, apart, full] = [
        "GIT init -q",
        "GIT init -q --separate-git-dir .bare; echo gitdir: .bare >.git; echo .bare >.gitignore",
        "GIT init -q; seq 3000 | split -l 1 -a 3",
    ];
    let cases = [
        (plain, packed, refresh, 0, "two\none\n"),
        (plain, packed, "GIT branch -qD old", 125, "one\n M a\n"),
        (
            "GIT init -q; mkdir .git/refs/heads/feat",
            "GIT switch -qc feat/x; echo 2 >a; GIT commit -qam two",
            "rm -rf .git/refs/heads/feat",
            125,
            "one\n M a\n",
        ),
        (apart, packed, "GIT branch -qD old", 125, "one\n M a\n"),
        (full, commit, "GIT repack -qd", 0, "two\none\n"),
        (plain, "GIT status >&2", "echo 2 >b; GIT add b", 0, "one\nM  b\n"),
    ];
    concurrently(cases, |(before, inside, meanwhile, status, expected)| {
        let script = format!(
            "{before}; echo 1 | tee a >b; GIT add .; GIT commit -qm one; GIT branch old; GIT pack-refs --all; GIT switch -qc new"
        );
        let project = project(&script.replace("GIT", GIT));
        let script = format!("{inside}; git rev-parse HEAD; cat");
        let mut run = backend.start(&project, &WRITABLE, &script.replace("GIT", GIT));
        let commit = run.stdout.wait_for("\n");
        shell(&project, &format!("cd app; {}", meanwhile.replace("GIT", GIT)));
        run.finish().assert_says(status, &[]);
        let look = format!(
            "cd app; {GIT} fsck --no-dangling; {GIT} log --format=%s; {GIT} status --short; {GIT} cat-file -e {commit}"
        );
        assert_eq!(shell(&project, &look), expected);
    });
}

fn moved_file_is_never_lost(backend: Backend) {
    let project = project(
        "mkdir svc; echo K=1 | tee .env >svc/.env; echo precious | tee a b >svc/c; ln -s /usr/share svc/data",
    );
    let done =
        backend.run(&project, &WRITABLE, "mv -f a .env; mv svc moved; ln -s /workspace/b inside");
    done.assert_says(0, &["were dropped", "moved/data", "state/set-aside/"]);
    let aside = "cd state/set-aside/*/$PWD/app; grep -r . | sort";
    assert_eq!(shell(&project, aside), ".env:precious\nmoved/data:/usr/share\n");
    assert_eq!(
        shell(&project, "cd app; ls -A moved svc | xargs; cat inside"),
        "moved: c svc: .env\nprecious\n"
    );
    let done = backend.run(
        &project,
        &[&WRITABLE[..], &["--scratch", "10m"]].concat(),
        "mv b sparse; mv moved/c old; truncate -s 20M sparse old; echo new >moved/c",
    );
    done.assert_says(125, &["over --scratch", "neither deleted nor replaced"]);
    assert_eq!(shell(&project, "cat app/b app/moved/c"), "precious\nprecious\n");
}

fn changes_come_back_after_ctrl_c(backend: Backend) {
    let project = project(":");
    let mut run =
        backend.start(&project, &WRITABLE, "trap '' INT; echo work >result; echo up; sleep 600");
    run.stdout.wait_for("up");
    run.signal(Signal::TSTP);
    run.stderr.wait_for("this run goes on");
    run.signal(Signal::INT);
    assert_eq!((run.finish().status, shell(&project, "cat app/result").as_str()), (130, "work\n"));
}

fn what_needs_this_machine_is_refused_at_the_start(backend: Backend) {
    let project = project("head -c 3000000 /dev/zero >large");
    let cases: [(&[&str], &str); 4] = [
        (&["--tools"], "--tools needs a sandbox on this machine"),
        (&["--home", "mine"], "--home needs a sandbox on this machine"),
        (&["--mount", "app/large"], "cannot get the single file"),
        (&["--work", "app", "--scratch", "2m"], "has room for 2.00 MiB"),
    ];
    concurrently(cases, |(flags, said)| {
        backend.run(&project, flags, "true").assert_says(125, &[said, "help:"])
    });
}

fn silent_sandbox_ends_the_run_with_its_writes_accounted_for_and_the_folder_whole(
    backend: Backend,
) {
    let project = project("echo old >file");
    let [stalling, waiting] =
        ["/stall", "/order"].map(|path| format!("curl -s -d item=42 {}", project.shop.https(path)));
    let script = format!(
        "echo new >file; {stalling} & read -r line; {waiting}; : {}",
        project.folder().display()
    );
    let mut run = backend.start(&project, &[WRITABLE, CONTROL].concat(), &script);
    let mut control = project.control();
    let sent = control.next("hold");
    control.answer(&sent, true).unwrap();
    eventually("the write", || (!project.shop.log().is_empty()).then_some(()));
    run.write("go\n");
    let held = control.next("hold");
    kill_process(guest_of(&project).unwrap(), Signal::STOP).unwrap();
    let done = run.finish();
    done.assert_says(
        125,
        &[
            "nothing came from the sandbox for 20 seconds",
            "did not come back",
            "may have taken effect",
        ],
    );
    let mut outcomes = [control.next("settled"), control.next("settled")];
    outcomes.sort_by_key(|settled| settled["id"] == held["id"]);
    assert_eq!((&outcomes[0]["outcome"], &outcomes[0]["id"]), (&json!("unknown"), &sent["id"]));
    assert_eq!(project.shop.log(), ["POST /stall item=42"]);
    assert_eq!(shell(&project, "cat app/file"), "old\n");
    eventually("the sandbox to go", || guest_of(&project).is_none().then_some(()));
}

fn sandbox_ends_by_itself_when_its_supervisor_freezes_with_full_buffers(backend: Backend) {
    let project = project(":");
    let mut command = backend.command(
        &project,
        &[],
        &["sh", "-c", &format!("echo up >&2; yes; : {}", project.folder().display())],
    );
    let run = Running::start_as_is(
        command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::piped()),
    );
    run.stderr.wait_for("up");
    assert!(guest_of(&project).is_some());
    run.signal(Signal::STOP);
    let frozen = Instant::now();
    eventually("the sandbox to end", || guest_of(&project).is_none().then_some(()));
    assert!(frozen.elapsed() > Duration::from_secs(15));
}
