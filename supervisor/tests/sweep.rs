//! The helper process that cleans up after a supervisor. No sandbox is needed for this.
#![cfg(test)]

use std::io::Read;
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::json;

#[test]
fn socket_that_outlasts_the_supervisors_pipe_is_still_removed() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("control.sock");
    let listener = UnixListener::bind(&socket).unwrap();
    let message = json!({ "Resource": { "ControlSocket": socket.as_os_str() } });
    // The shell plays a supervisor that has closed the helper's pipe, and has not exited yet.
    let mut supervisor = Command::new("sh")
        .args(["-c", r#"echo "$1" | "$0" sweep $$ & read -r line"#])
        .args([env!("CARGO_BIN_EXE_hb-supervisor"), &message.to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    // No event marks that the helper is waiting. One that does not wait connects within this time.
    let wait = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };
    assert_eq!(poll(&mut [PollFd::new(&listener, PollFlags::IN)], Some(&wait)), Ok(0));
    drop(listener);
    supervisor.wait().unwrap();
    // The helper has the same stdout, so this ends when the helper has exited.
    supervisor.stdout.unwrap().read_to_end(&mut Vec::new()).unwrap();
    assert!(!socket.exists());
}
