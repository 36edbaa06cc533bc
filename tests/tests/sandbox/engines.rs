//! Which engine a run uses, and which it refuses.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;

use hb_tests::{Finished, Project, Running};
use serde_json::{Value, json};

use crate::backend::Backend;

crate::cases![
    context_chooses_the_engine_unless_docker_host_does where Backend::is_docker,
    engine_on_another_machine_or_architecture_is_refused where Backend::is_docker,
    podmans_socket_is_found_and_browser_is_the_built_image_or_else_the_official where Backend::is_docker,
];

/// Gives each request's first line to `answer`.
fn mock_engine(socket: &std::path::Path, answer: impl Fn(&str) -> (u16, Value) + Send + 'static) {
    let listener = UnixListener::bind(socket).unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let (status, body) = answer(&head[0]);
            write!(client, "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{body}").unwrap();
        }
    });
}

fn run(project: &Project, variables: &[(&str, &str)]) -> Finished {
    let mut command = Backend::Docker.command(project, &[], &["echo", "started"]);
    command
        .env("DOCKER_CONFIG", project.path("docker"))
        .env_remove("DOCKER_HOST")
        .env_remove("DOCKER_CONTEXT");
    Running::start(command.envs(variables.iter().copied())).finish()
}

fn context_chooses_the_engine_unless_docker_host_does(_: Backend) {
    let project = Project::new("");
    let real =
        std::env::var("DOCKER_HOST").unwrap_or_else(|_| "unix:///var/run/docker.sock".into());
    let script = format!(
        "docker context create here --docker host={real}; docker context create far --docker host=ssh://ann@127.0.0.1:1
         docker context use far"
    );
    let mut docker = project.command("sh");
    docker
        .env("DOCKER_CONFIG", project.path("docker"))
        .env_remove("DOCKER_HOST")
        .args(["-ec", &script]);
    Running::start(&mut docker).finish().assert_says(0, &[]);
    run(&project, &[]).assert_says(125, &["context far leads to ssh://", "on this machine"]);
    run(&project, &[("DOCKER_CONTEXT", "gone")])
        .assert_says(125, &["context gone is not in", "docker context ls"]);
    assert_eq!(run(&project, &[("DOCKER_CONTEXT", "here")]).stdout, "started\n");
    assert_eq!(run(&project, &[("DOCKER_HOST", &real)]).stdout, "started\n");
}

fn engine_on_another_machine_or_architecture_is_refused(_: Backend) {
    let project = Project::new("");
    for (field, said) in [
        ("Arch", "its architecture is other"),
        ("Os", "its system is other"),
        ("KernelVersion", "its kernel is other"),
    ] {
        let socket = project.path(field);
        let mut version = json!({ "ApiVersion": "1.41" });
        version[field] = Value::from("other");
        mock_engine(&socket, move |_| (200, version.clone()));
        run(&project, &[("DOCKER_HOST", &format!("unix://{}", socket.display()))])
            .assert_says(125, &[said, "help:"]);
    }
    run(&project, &[("DOCKER_HOST", "tcp://127.0.0.1:1")])
        .assert_says(125, &["only an engine on this machine"]);
}

fn podmans_socket_is_found_and_browser_is_the_built_image_or_else_the_official(backend: Backend) {
    for (present, chosen) in
        [("/images/", "localhost/hb-browser"), ("playwright", "/playwright:v1.")]
    {
        let project = Project::new("");
        std::fs::create_dir(project.path("podman")).unwrap();
        let version = json!({ "ApiVersion": "1.41", "Components": [{ "Name": "Podman Engine", "Version": "5" }] });
        mock_engine(&project.path("podman/podman.sock"), move |line| match line {
            _ if line.contains("/version") => (200, version.clone()),
            _ if line.starts_with("GET") && line.contains(present) => (200, json!({})),
            _ => (404, json!({ "message": "none" })),
        });
        // Docker's own socket is out of sight in here, and so is bubblewrap, which saves its checks.
        let wrapper = [
            "bwrap",
            "--dev-bind",
            "/",
            "/",
            "--tmpfs",
            "/run",
            "env",
            "-u",
            "DOCKER_HOST",
            "PATH=/nowhere",
        ];
        let mut doctor = backend.bare(&project, &wrapper);
        doctor.env("XDG_RUNTIME_DIR", project.folder()).env("DOCKER_CONFIG", project.folder());
        let said = Running::start(doctor.arg("doctor")).finish().stdout;
        let row = |name: &str| {
            said.lines().find(|line| line.contains(name)).unwrap_or_else(|| panic!("{said}"))
        };
        assert!(
            row(" engine ").contains("Podman at") && row(" browser image ").contains(chosen),
            "{said}"
        );
    }
}
