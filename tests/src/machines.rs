//! The cluster and the second engine that `scripts/test` starts.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::{Finished, Running};

pub const MISSING: &str =
    "scripts/test has not started a second machine, which needs root and cgroup v1";

pub const GUEST_IMAGE: &str = "localhost/hb-guest:test";

/// The folder of `scripts/cluster`.
pub fn cluster() -> Option<PathBuf> {
    std::env::var_os("HB_TEST_CLUSTER").map(Into::into)
}

/// The folder of `scripts/second-engine`.
pub fn engine() -> Option<PathBuf> {
    std::env::var_os("HB_TEST_ENGINE").map(Into::into)
}

pub fn cluster_variables() -> [(&'static str, OsString); 2] {
    [
        ("KUBECONFIG", cluster().unwrap().join("kubeconfig").into()),
        ("HB_GUEST_IMAGE", GUEST_IMAGE.into()),
    ]
}

pub fn engine_variables() -> [(&'static str, OsString); 3] {
    let certificates = engine().unwrap().join("client");
    [
        ("DOCKER_HOST", engine_host("tls").into()),
        ("DOCKER_CERT_PATH", certificates.into()),
        ("DOCKER_TLS_VERIFY", "1".into()),
    ]
}

/// The `DOCKER_HOST` for `tls` or `ssh`.
pub fn engine_host(protocol: &str) -> String {
    std::fs::read_to_string(engine().unwrap().join(format!("{protocol}.host")))
        .unwrap()
        .trim()
        .into()
}

/// A shell that has the cluster's `kubectl` and `helm`, as its administrator.
pub fn administrator(script: &str) -> Command {
    let cluster = cluster().unwrap();
    let path = format!("{}:{}", cluster.join("bin").display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("bash");
    command
        .args(["-ec", script])
        .env("PATH", path)
        .env("KUBECACHEDIR", cluster.join("cache"))
        .envs(cluster_variables());
    command
}

#[track_caller]
pub fn administer(script: &str) -> String {
    let done: Finished = Running::start(&mut administrator(script)).finish();
    done.assert_says(0, &[]);
    done.stdout
}

/// Puts an image archive on the cluster's node.
pub fn load_into_cluster(archive: &[u8]) {
    let mut load = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/cluster"));
    let mut load = load.arg("load").arg(cluster().unwrap()).stdin(Stdio::piped()).spawn().unwrap();
    load.stdin.take().unwrap().write_all(archive).unwrap();
    assert!(load.wait().unwrap().success());
}
