//! Each limit is enforced, and reported when it is hit. One that cannot be enforced is refused.

use hb_tests::{Finished, Project};

use crate::backend::{Backend, is_root};

crate::cases![
    memory_limit_ends_the_program_and_is_named,
    files_in_memory_count_as_memory,
    process_limit_holds_and_is_named,
    cpu_limit_throttles,
    limits_have_defaults_and_one_that_was_only_met_is_not_named,
    every_writable_folder_has_the_scratch_limit,
    limit_with_no_cgroup_is_refused_and_default_memory_is_still_kept where
        |backend: Backend| backend.is_plain_bubblewrap() && is_root(),
];

/// An ordinary user may have no cgroup. The program must then not have started.
fn is_refused(backend: Backend, done: &Finished) -> bool {
    let is_refused = backend.is_plain_bubblewrap() && done.stderr.contains("cannot be enforced");
    assert!(!is_refused || (done.status, done.stdout.as_str()) == (125, ""), "{done:?}");
    is_refused
}

fn memory_limit_ends_the_program_and_is_named(backend: Backend) {
    let project = Project::new("");
    let take =
        |mib: u32| format!("exec python3 -c 'kept = b\"x\" * ({mib} << 20); print(\"has it\")'");
    let done = backend.run(&project, &["--memory", "64m"], &take(16));
    if !is_refused(backend, &done) {
        assert_eq!((done.stdout.as_str(), done.stderr.as_str()), ("has it\n", ""));
        let done = backend.run(&project, &["--memory", "64MB"], &take(200));
        done.assert_says(
            137,
            &["memory limit of 64.00 MiB, and the program was killed", "--memory"],
        );
        assert_eq!(done.stdout, "");
    }
}

fn files_in_memory_count_as_memory(backend: Backend) {
    let script = "head -c 200m /dev/zero >/tmp/full && echo has it";
    let done = backend.run(&Project::new(""), &["--memory", "32m"], script);
    if !is_refused(backend, &done) {
        done.assert_says(137, &["memory limit"]);
    }
}

fn process_limit_holds_and_is_named(backend: Backend) {
    let script = "n=1; while [ $n -lt 100 ]; do echo $n; sleep 600 & n=$((n + 1)); done";
    let done = backend.run(&Project::new(""), &["--pids", "20"], script);
    if !is_refused(backend, &done) {
        done.assert_says(2, &["limit of 20 processes", "--pids"]);
        assert_eq!(done.stdout.lines().last(), Some("20"));
    }
}

fn limits_have_defaults_and_one_that_was_only_met_is_not_named(backend: Backend) {
    let project = Project::new("");
    let script = "df -m --output=size /tmp /downloads | xargs
        perl -e '$n = 1; while (defined($child = fork)) { $child or sleep 600, exit; last if ++$n == 4200 } print $n'; exit 1";
    let done = backend.run(&project, &["--memory", "none"], script);
    assert_eq!(done.stdout, "1M-blocks 1024 1024\n4095");
    done.assert_says(1, &["limit of 4096 processes"]);
    assert_eq!(
        backend.run(&project, &["--pids", "16"], "for n in $(seq 15); do sleep 600 & done").stderr,
        ""
    );
}

fn cpu_limit_throttles(backend: Backend) {
    // A busy machine can only make the share smaller.
    let script =
        "perl -MTime::HiRes=time -e '($start, $before) = (time, times); 1 while time < $start + 2;
        print((times)[0] - $before < 0.2 * (time - $start) ? q(throttled) : q(free))'";
    let done = backend.run(&Project::new(""), &["--cpus", "0.1"], script);
    if !is_refused(backend, &done) {
        assert_eq!(done.stdout, "throttled", "{done:?}");
    }
}

fn every_writable_folder_has_the_scratch_limit(backend: Backend) {
    let script = "for folder in $(cut -d' ' -f5 /proc/self/mountinfo | sort -u); do
          if (: >$folder/big) 2>/dev/null && [ $folder != /dev/mqueue ]; then
            head -c 9m /dev/zero 2>/dev/null >$folder/big; echo $folder $(du -m $folder/big | cut -f1)
            [ $folder = /tmp ] || rm $folder/big
          fi
        done; echo done";
    let done = backend.run(&Project::new(""), &["--scratch", "4m"], script);
    assert_eq!(done.stdout, "/dev/shm 4\n/downloads 4\n/run/hb 4\n/tmp 4\ndone\n");
    done.assert_says(0, &["/tmp reached its scratch limit of 4.00 MiB", "--scratch"]);
}

/// The user that root's test run becomes owns no cgroup.
fn limit_with_no_cgroup_is_refused_and_default_memory_is_still_kept(backend: Backend) {
    let project = Project::new("");
    for flags in [["--memory", "1g"], ["--cpus", "0.5"]] {
        let done = backend.run(&project, &flags, "echo started");
        assert!(is_refused(backend, &done));
        done.assert_says(125, &[flags[0], "systemd-run"]);
    }
    assert_eq!(
        backend.run(&project, &["--memory", "none", "--cpus", "none"], "echo started").stdout,
        "started\n"
    );
    // Each of these counts the same pages, so the machine need not have that much.
    let script = "exec perl -e '$kept = q(x) x (128 << 20); fork or last for 1..40; sleep 600'";
    backend.run(&project, &[], script).assert_says(137, &["memory limit"]);
}
