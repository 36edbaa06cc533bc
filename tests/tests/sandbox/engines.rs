//! Which engine a run uses, and which it refuses.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;

use hb_tests::{Finished, Project, Running, machines};
use serde_json::{Value, json};

use crate::backend::Backend;

crate::cases![
    context_chooses_the_engine_unless_docker_host_does where Backend::is_docker,
    engine_of_another_system_or_architecture_is_refused where Backend::is_docker,
    ssh_and_contexts_reach_another_machine_and_a_wrong_key_does_not where Backend::is_remote_docker,
    plain_tcp_on_loopback_and_the_socket_of_a_vm_get_copies where Backend::is_remote_docker,
    gvisor_holds_a_write_and_has_no_other_way_out where Backend::is_remote_docker,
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
        "docker context create here --docker host={real}; docker context create far --docker host=tcp://far.invalid:2375
         docker context use far"
    );
    let mut docker = project.command("sh");
    docker
        .env("DOCKER_CONFIG", project.path("docker"))
        .env_remove("DOCKER_HOST")
        .args(["-ec", &script]);
    Running::start(&mut docker).finish().assert_says(0, &[]);
    run(&project, &[]).assert_says(125, &["context far leads to tcp://", "unencrypted"]);
    run(&project, &[("DOCKER_CONTEXT", "gone")])
        .assert_says(125, &["context gone is not in", "docker context ls"]);
    assert_eq!(run(&project, &[("DOCKER_CONTEXT", "here")]).stdout, "started\n");
    assert_eq!(run(&project, &[("DOCKER_HOST", &real)]).stdout, "started\n");
}

fn engine_of_another_system_or_architecture_is_refused(_: Backend) {
    let project = Project::new("");
    for (field, said) in [("Arch", "its architecture is other"), ("Os", "its system is other")] {
        let socket = project.path(field);
        let mut version = json!({ "ApiVersion": "1.41" });
        version[field] = Value::from("other");
        mock_engine(&socket, move |_| (200, version.clone()));
        run(&project, &[("DOCKER_HOST", &format!("unix://{}", socket.display()))])
            .assert_says(125, &[said, "help:"]);
    }
}

fn ssh_and_contexts_reach_another_machine_and_a_wrong_key_does_not(_: Backend) {
    let (project, engine) = (Project::new(""), machines::engine().unwrap());
    let path = format!("{}/bin:{}", engine.display(), std::env::var("PATH").unwrap());
    let [ssh, tls] = ["ssh", "tls"].map(machines::engine_host);
    assert_eq!(run(&project, &[("DOCKER_HOST", &ssh), ("PATH", &path)]).stdout, "started\n");
    run(&project, &[("DOCKER_HOST", &ssh.replace("root", "nobody-here")), ("PATH", &path)])
        .assert_says(125, &["Permission denied", "no question from ssh"]);
    let keys = format!("cert={0}/client/cert.pem,key={0}/client/key.pem", engine.display());
    crate::backend::shell(&project, &format!(
        "export DOCKER_CONFIG=docker; docker context create far --docker host={tls},ca={}/ca.pem,{keys}
         docker context create other --docker host={tls},ca=shop-ca.pem,{keys}",
        engine.display()
    ));
    assert_eq!(run(&project, &[("DOCKER_CONTEXT", "far")]).stdout, "started\n");
    run(&project, &[("DOCKER_CONTEXT", "other")]).assert_says(125, &["certificate"]);
}

fn plain_tcp_on_loopback_and_the_socket_of_a_vm_get_copies(_: Backend) {
    let (project, engine) = (Project::new(""), machines::engine().unwrap());
    let [keys, tls] = [
        engine.join("client").display().to_string(),
        machines::engine_host("tls").replace("tcp://", ""),
    ];
    let onward =
        format!("OPENSSL:{tls},cafile={keys}/ca.pem,cert={keys}/cert.pem,key={keys}/key.pem");
    let relay = |listener: &str| {
        Running::start(project.command("socat").args(["-d", "-d", listener, &onward]))
    };
    let tcp = relay("TCP-LISTEN:0,bind=127.0.0.1,fork");
    let address =
        tcp.stderr.wait_for("\n").lines().next().unwrap().rsplit(' ').next().unwrap().to_owned();
    assert_eq!(run(&project, &[("DOCKER_HOST", &format!("tcp://{address}"))]).stdout, "started\n");
    // With this, the engine's kernel is not the one that hb sees as its own.
    let socket = relay("UNIX-LISTEN:vm.sock,fork");
    socket.stderr.wait_for("listening");
    let mut command =
        Backend::Docker.wrapped(&project, &["setarch", "--uname-2.6"], &[], &["echo", "started"]);
    command.env("DOCKER_HOST", format!("unix://{}", project.path("vm.sock").display()));
    Running::start(&mut command).finish().assert_prints("started");
}

fn gvisor_holds_a_write_and_has_no_other_way_out(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let [items, order] = ["/items", "/order"].map(|path| project.shop.https(path));
    let script = format!(
        "uname -r; cut -sd: -f1 /proc/net/dev | xargs; curl -sS {items}; curl -sS -d item=42 {order}"
    );
    let mut run =
        backend.start(&project, &["--runtime", "runsc", "--control", "control.sock"], &script);
    project.control().settle_next(json!({ "allow": true }), "sent");
    run.finish().assert_prints("4.4.0\nlo\n42: a teapot");
    assert_eq!(project.shop.log(), ["GET /items", "POST /order item=42"]);
    backend.run(&project, &["--runtime", "none"], "true").assert_says(125, &["choose a --runtime"]);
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
