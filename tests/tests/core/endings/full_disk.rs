//! `HB_HOME` on a small file system that fills up.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use hb_tests::{Agent, Running, eventually};

use super::downloads::{assert_is_part, server, start_download};
use super::frozen::{assert_stopped, start_writer};
use super::{
    End, assert_paused_and_never_fired, end_by, in_folder, make_schedule_due, sql, stop_daemon,
    with_schedule,
};
use crate::{assert_has, text};

/// Runs the calling test again in a mount namespace of its own, and there runs `test`.
fn in_mount_namespace(test: impl FnOnce()) {
    const INSIDE: &str = "HB_TEST_HAS_OWN_MOUNTS";
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let mut unshare = Command::new("unshare");
    unshare.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    unshare.arg("--mount").arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
    let done = unshare.args(["--exact", std::thread::current().name().unwrap()]).output().unwrap();
    let output = String::from_utf8_lossy(&done.stdout) + String::from_utf8_lossy(&done.stderr);
    assert!(output.contains("1 passed"), "{output}");
}

/// The agent's home, moved to a tmpfs of 16 MiB.
struct SmallDisk<'a>(&'a Agent);

impl<'a> SmallDisk<'a> {
    fn under(agent: &'a Agent) -> Self {
        stop_daemon(agent);
        let script = "mv home old && mkdir home && mount -t tmpfs -o size=16m,nr_inodes=400 none home && cp -a old/. home";
        Running::start(agent.project.command("sh").args(["-c", script]))
            .finish()
            .assert_says(0, &[]);
        Self(agent)
    }

    /// Uses up all blocks and all inodes.
    fn fill(&self) {
        let folder = self.0.project.path("home/filler");
        fs::create_dir_all(&folder).unwrap();
        let mut file =
            File::options().create(true).append(true).open(folder.join("bytes")).unwrap();
        assert!((0..5000).any(|_| file.write_all(&[0; 4096]).is_err()));
        assert!((0..400).any(|number| File::create(folder.join(number.to_string())).is_err()));
    }

    fn free(&self) {
        fs::remove_dir_all(self.0.project.path("home/filler")).unwrap();
    }
}

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        let _ = self.0.command(&["daemon", "stop"]).output();
        let _ = self.0.project.command("umount").args(["--lazy", "home"]).output();
    }
}

#[test]
fn stop_on_a_full_disk_works_says_why_and_is_recorded_once_there_is_room() {
    in_mount_namespace(|| {
        let agent = with_schedule();
        let disk = SmallDisk::under(&agent);
        for keeps_daemon in [true, false] {
            agent.at_terminal(&["op", "schedule", "add", "tea", "--every", "1h"], &["y"]);
            let run = start_writer(&agent, "writer");
            // A run's end removes its video, so a hard link keeps that from freeing space.
            let link = agent.project.path(&format!("home/video-{keeps_daemon}"));
            fs::hard_link(in_folder(&run, "video.mkv"), link).unwrap();
            disk.fill();
            let stopped = agent.op("ok", &["stop"]);
            assert_eq!(Agent::supervisor_of(&run), None);
            assert_has(text(&stopped["message"]), &["now paused: 1", "disk is full"]);
            let status = agent.op("ok", &["status"]);
            assert_stopped(&status);
            assert_has(text(&status["summary"]), &["not recorded yet", "disk is full"]);
            if !keeps_daemon {
                agent.json(&["daemon", "stop"]);
            }
            disk.free();
            make_schedule_due(&agent);
            let status = || agent.op("ok", &["status"]);
            let is_recorded =
                |run: &serde_json::Value| !text(&run["summary"]).contains("not recorded");
            assert_stopped(&eventually("the record", || Some(status()).filter(is_recorded)));
            assert_eq!(sql(&agent, "SELECT run FROM runs WHERE ended IS NULL"), "[]");
            assert_paused_and_never_fired(&agent);
        }
    });
}

#[test]
fn daemon_that_cannot_start_on_a_full_disk_says_so_and_a_stop_still_takes_effect() {
    in_mount_namespace(|| {
        let agent = with_schedule();
        let disk = SmallDisk::under(&agent);
        make_schedule_due(&agent);
        disk.fill();
        agent.run(&["op", "runs"]).assert_says(1, &["Cannot", "free space"]);
        agent.run(&["op", "stop"]).assert_says(0, &["warning: Cannot", "free space"]);
        disk.free();
        assert_paused_and_never_fired(&agent);
    });
}

#[test]
fn download_that_fills_the_disk_is_a_named_part_and_leaves_room_for_the_record() {
    in_mount_namespace(|| {
        let server = server();
        let agent = Agent::trusted(&server.policy("read_only"));
        let _disk = SmallDisk::under(&agent);
        start_download(&agent, &server, "/big");
        let record = end_by(&agent, End::Close);
        assert_is_part(&record, "failed");
        assert_has(text(&record["summary"]), &["report.bin (Cannot save it: No space left"]);
        assert_eq!(sql(&agent, "SELECT state FROM runs"), "[('failed',)]");
    });
}
