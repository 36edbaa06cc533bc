//! What a service manager and a monitor get: notifications, logs and measurements.

use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::process::Stdio;
use std::time::Duration;

use hb_tests::{Project, Running, Scripted, Wire, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{CONTROL, Proxy, run, serve};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));

fn objects(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn systemd_is_told_of_the_start_each_reload_and_the_stop() {
    let project = Project::new(Project::READ_ONLY);
    let systemd = UnixDatagram::bind(project.path("notify")).unwrap();
    systemd.set_read_timeout(PATIENCE).unwrap();
    let told = || {
        let mut message = [0; 200];
        let length = systemd.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).into_owned()
    };
    let process = Running::start(serve(&project, &[]).env("NOTIFY_SOCKET", project.path("notify")));
    assert_eq!(told(), "READY=1\n");
    let proxy = Proxy::from(process);
    project.set_policy("not a policy");
    let unit = include_str!("../../../packaging/systemd/hb-proxy.service");
    let reload = unit.lines().find_map(|line| line.strip_prefix("ExecReload=")).unwrap();
    assert!(reload.starts_with("/bin/sh "), "a minimal system has little more than a shell");
    let mut shell = project.command("/bin/sh");
    shell.args(["-c", reload]).env("MAINPID", proxy.process.pid().to_string()).env("PATH", "/none");
    Running::start(&mut shell).finish().assert_says(0, &[]);
    assert!(told().starts_with("RELOADING=1\nMONOTONIC_USEC="));
    assert_eq!(told(), "READY=1\n");
    proxy.process.signal(Signal::TERM);
    assert_eq!(told(), "STOPPING=1\n");
}

#[test]
fn log_can_go_to_a_stdout_that_is_a_socket_as_journalds_is() {
    let project = Project::new(Project::READ_ONLY);
    let (journal, stdout) = UnixStream::pair().unwrap();
    journal.set_read_timeout(PATIENCE).unwrap();
    let mut command = serve(&project, &["--audit=/dev/stdout"]);
    let mut process = command.stdout(OwnedFd::from(stdout)).stderr(Stdio::null()).spawn().unwrap();
    drop(command);
    let mut lines = BufReader::new(journal).lines().map(Result::unwrap);
    let ready: Value = serde_json::from_str(&lines.next().unwrap()).unwrap();
    let mut wire = Wire::connect(ready["listen"].as_str().unwrap().parse().unwrap());
    let status = wire.request("GET", &project.shop.http("/items"), "", "").reply().status;
    kill_process(Pid::from_child(&process), Signal::TERM).unwrap();
    assert_eq!((status, process.wait().unwrap().code()), (200, Some(0)));
    project.write("export", &lines.map(|line| line + "\n").collect::<String>());
    assert!(run(&project, "audit verify export").stdout.contains("intact, 2 lines"));
}

#[test]
fn log_says_which_policy_was_in_force_for_each_request() {
    let project = Project::new(Project::READ_ONLY);
    let hash = |file: &str| {
        Running::start(project.command("sha256sum").arg(file))
            .finish()
            .stdout
            .split(' ')
            .next()
            .map(String::from)
    };
    std::fs::copy(project.path("hb-policy.toml"), project.path("company.toml")).unwrap();
    let proxy = Proxy::start(&project, &["--within=company.toml", CONTROL[0], CONTROL[1]]);
    let first = hash("company.toml");
    let mut control = project.control();
    proxy.get(&project.shop.http("/items"));
    project.set_policy("not a policy");
    control.call("reload", Value::Null).unwrap_err();
    project.set_policy("blocked = ['shop.test']");
    control.call("reload", Value::Null).unwrap();
    proxy.get(&project.shop.http("/items"));

    let lines = objects(&std::fs::read_to_string(project.path("state/audit.jsonl")).unwrap());
    let brief = |line: &Value| json!([line["event"], line["policy_sha256"], line["within_sha256"]]);
    assert_eq!(
        lines.iter().map(brief).collect::<Value>(),
        json!([
            ["start", first, first],
            ["request", null, null],
            ["reload", hash("hb-policy.toml"), first],
            ["request", null, null]
        ])
    );
    assert!(lines.iter().all(|line| line["run"] == lines[1]["run"]));
    let shown = run(&project, "audit show --state state");
    assert_eq!((shown.stdout.lines().count(), &*shown.stderr), (2, ""));
}

#[test]
fn each_message_is_one_json_object_if_that_is_asked_for() {
    let project = Project::new("blocked = ['shop.test']");
    let mut proxy = Proxy::start(&project, &["--log-format=json"]);
    proxy.get(&project.shop.http("/items"));
    proxy.process.signal(Signal::TERM);
    let mut messages = objects(&proxy.process.finish().stderr);
    project.set_policy("blokked = []");
    messages.extend(objects(
        &Running::start(&mut serve(&project, &["--log-format=json"])).finish().stderr,
    ));
    assert_eq!(messages.len(), 3, "{messages:?}");
    for (message, [level, words]) in
        messages.iter().zip([["warn", "shop.test"], ["info", "stopped"], ["error", "help:"]])
    {
        assert!(
            message["level"] == level && message["message"].as_str().unwrap().contains(words),
            "{message}"
        );
        message["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    }
}

#[test]
fn metrics_have_the_bytes_and_the_time_that_an_origin_took() {
    let project = Project::new("");
    let origin = Scripted::start(|_, mut tcp| {
        std::thread::sleep(Duration::from_millis(120));
        let reply =
            format!("HTTP/1.1 200 OK\r\nContent-Length: 50000\r\n\r\n{}", "x".repeat(50_000));
        std::io::Write::write_all(&mut tcp, reply.as_bytes()).unwrap();
    });
    project.set_policy(&origin.policy("read_only"));
    let proxy = Proxy::start(&project, &["--metrics=127.0.0.1:0"]);
    let request =
        format!("GET {} HTTP/1.1\r\nHost: localhost:{}\r\n\r\n", origin.url("/"), origin.port);
    assert_eq!(proxy.wire().send(&request).reply().body.len(), 50_000);
    assert_eq!(proxy.metric("hb_received_bytes_total"), request.len() as u64);
    eventually("the count", || {
        (50_001..50_500).contains(&proxy.metric("hb_sent_bytes_total")).then_some(())
    });
    assert_eq!(
        [
            proxy.metric("hb_reply_seconds_bucket{le=\"0.1\"}"),
            proxy.metric("hb_reply_seconds_count")
        ],
        [0, 1]
    );
}
