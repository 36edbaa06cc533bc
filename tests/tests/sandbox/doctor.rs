//! `doctor` starts real sandboxes, and gives advice with each fault.

use hb_tests::{Project, Running};
use serde_json::Value;

use crate::any_program::NO_CAPABILITIES;
use crate::backend::{Backend, IMAGE, fake_bwrap};

crate::cases![working_machine_passes where Backend::is_docker, each_fault_comes_with_advice where Backend::is_plain_bubblewrap];

/// The exit status, and the checks.
fn doctor(backend: Backend, project: &Project, wrapper: &[&str]) -> (i32, Vec<Value>) {
    let done = Running::start(backend.bare(project, wrapper).args(["doctor", "--json"])).finish();
    let report: Value = serde_json::from_str(&done.stdout).unwrap_or_else(|_| panic!("{done:?}"));
    assert_eq!(report["ok"], done.status == 0);
    (done.status, report["checks"].as_array().unwrap().clone())
}

fn working_machine_passes(backend: Backend) {
    let (status, checks) =
        doctor(backend, &Project::new(""), &["env", &format!("HB_BROWSER_IMAGE={IMAGE}")]);
    for name in
        ["bubblewrap", "user namespaces", "sandbox", "engine", "container", "container browser"]
    {
        assert!(
            checks.iter().any(|check| check["name"] == name && check["status"] == "ok"),
            "{name} in {checks:#?}"
        );
    }
    assert_eq!(status, 0);
}

fn each_fault_comes_with_advice(backend: Backend) {
    let (project, other) = (Project::new(""), Project::new(""));
    let (denied, old) = (
        fake_bwrap(&project, NO_CAPABILITIES),
        fake_bwrap(&other, "#!/bin/sh\necho bubblewrap 0.4.1"),
    );
    let no_engine = format!("DOCKER_HOST=unix://{}", project.path("absent.sock").display());
    for (wrapper, name, help) in [
        (&["PATH=/nowhere"][..], "bubblewrap", "apt install bubblewrap"),
        (&[&old], "bubblewrap", "0.6 or later"),
        (&[&old], "engine", "docker info"),
        (&[&denied], "sandbox", "AppArmor"),
        (
            &["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"],
            "sandbox",
            "container",
        ),
    ] {
        let (status, checks) = doctor(backend, &project, &[&["env", &no_engine], wrapper].concat());
        let check = checks.iter().find(|check| check["name"] == name).unwrap();
        assert!(
            status == 1
                && check["status"] == "fault"
                && check["help"].as_str().unwrap().contains(help),
            "{checks:#?}"
        );
    }
}
