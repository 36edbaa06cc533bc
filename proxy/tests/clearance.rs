//! Sending without a `Clearance` does not compile.
//!
//! Each case is one line, which rustc checks against the real library. rustdoc's `compile_fail` would pass for any
//! error, because a stable toolchain ignores the error codes.
#![cfg(test)]

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

// This makes Cargo build the library first.
use hb_proxy as _;

const PROGRAM: &str = "
use hb_proxy::sending::*;

pub async fn case(
    outbound: &Outbound,
    socket: &OriginWriter,
    lifecycle: &Lifecycle,
    permit: Permit,
    unrecorded: Authorized<HttpRequest>,
    request: Box<Clearance<HttpRequest>>,
    message: Box<Clearance<Message>>,
    tunnel: Box<Clearance<RawTunnel>>,
) {
    CASE;
}";

/// The error messages for `PROGRAM` with this line in it.
fn errors(case: &str) -> Vec<String> {
    let test = std::env::current_exe().unwrap();
    let dependencies = test.parent().unwrap();
    // Any library that is newer than the one this test was linked with was built from the same source.
    let is_library = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("libhb_proxy-") && name.ends_with(".rlib")
    };
    let files = dependencies.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let library =
        files.filter(is_library).max_by_key(|path| path.metadata().unwrap().modified().unwrap());
    let output = tempfile::tempdir().unwrap();
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["-", "--edition=2024", "--crate-type=lib", "--emit=metadata"])
        .args(["--error-format=short", "--cap-lints=allow"])
        .arg(format!("--extern=hb_proxy={}", library.unwrap().display()))
        .arg(format!("-Ldependency={}", dependencies.display()))
        .current_dir(&output)
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    rustc.stdin.take().unwrap().write_all(PROGRAM.replace("CASE", case).as_bytes()).unwrap();
    let done = rustc.wait_with_output().unwrap();
    let stderr = String::from_utf8(done.stderr).unwrap();
    let errors: Vec<_> =
        stderr.lines().filter(|line| line.starts_with("<anon>:")).map(String::from).collect();
    assert_eq!(done.status.success(), errors.is_empty(), "{stderr}");
    errors
}

#[track_caller]
fn assert_fails(case: &str, code: &str, message: &str) {
    let errors = errors(case);
    let is_expected = |error: &String| error.contains(code) && error.contains(message);
    assert!(!errors.is_empty() && errors.iter().all(is_expected), "{case}: {errors:#?}");
}

#[test]
fn sending_with_the_right_clearance_compiles() {
    let case = "outbound.forward(request).await;
        outbound.forward(unrecorded.record().await.unwrap()).await;
        outbound.open_tunnel(tunnel).await;
        socket.send(message, lifecycle).await";
    assert_eq!(errors(case), [""; 0]);
}

#[test]
fn permit_alone_neither_sends_nor_dials() {
    assert_fails("outbound.forward(Box::new(permit))", "E0308", "found `Permit`");
    assert_fails("outbound.open_tunnel(Box::new(permit))", "E0308", "found `Permit`");
}

#[test]
fn audit_line_cannot_be_skipped() {
    assert_fails("outbound.forward(unrecorded)", "E0308", "found `Authorized<HttpRequest>`");
    assert_fails("outbound.forward(unrecorded.0)", "E0616", "is private");
}

#[test]
fn clearance_for_a_request_opens_no_tunnel_and_sends_no_message() {
    assert_fails("outbound.open_tunnel(request)", "E0308", "Clearance<RawTunnel>");
    assert_fails("socket.send(request, lifecycle)", "E0308", "Clearance<Message>");
}

#[test]
fn clearance_cannot_be_built_or_given_another_permit() {
    assert_fails("Clearance { permit, ..*request }", "E0451", "private");
}

#[test]
fn clearance_is_used_once() {
    assert_fails("outbound.forward(request); outbound.forward(request)", "E0382", "moved value");
    assert_fails("outbound.forward(request.clone())", "E0599", "clone");
}
