//! `exec` and `connect` streams into a sandbox. A stalled stream blocks no other.

use std::io::{BufRead, Read, Write};
use std::net::Shutdown;
use std::process::Stdio;

use hb_tests::{Project, Running};
use serde_json::json;

use crate::backend::{Backend, CONTROL, mib};

crate::cases![
    exec_carries_exact_bytes_to_a_process_as_confined_as_the_workload,
    connect_reaches_a_port_of_the_sandbox_and_none_is_opened_on_the_host,
    stream_that_cannot_be_opened_gets_its_cause_and_the_run_goes_on,
    thousand_connections_are_served_beside_stalled_readers_in_bounded_memory,
];

fn exec_carries_exact_bytes_to_a_process_as_confined_as_the_workload(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let about =
        "id; pwd; env | sort; grep -E '^(Cap|Seccomp|NoNew)' /proc/self/status; ls /proc/self/fd";
    let mut run = backend.start(&project, &CONTROL, &format!("{about}; read -r line"));
    let exec = |script: &str| {
        project.control().into_stream("exec", json!({ "argv": ["sh", "-c", script] }))
    };
    let mut said = String::new();
    exec(&format!("{about}; echo aside >&2")).read_to_string(&mut said).unwrap();
    run.stdout.wait_for(&said);
    run.stderr.wait_for("aside\n");

    let bytes: Vec<_> =
        (0..3_u32 << 20).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let (mut cat, mut back) = (exec("cat"), Vec::new());
    let mut input = cat.get_ref().try_clone().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| input.write_all(&bytes).and(input.shutdown(Shutdown::Write)).unwrap());
        cat.read_to_end(&mut back).unwrap();
    });
    assert!(back == bytes);

    let mut outlasting = exec("sleep 600");
    run.write("go\n");
    let done = run.finish();
    assert_eq!((done.stderr.as_str(), outlasting.read(&mut [0]).unwrap()), ("aside\n", 0));
}

fn connect_reaches_a_port_of_the_sandbox_and_none_is_opened_on_the_host(backend: Backend) {
    let project = Project::new("");
    // The host has a server of its own on this port.
    let port = project.shop.plain_port;
    let script =
        format!("cd /tmp; echo inside >page; exec python3 -u -m http.server -b 127.0.0.1 {port}");
    let run = backend.start(&project, &CONTROL, &script);
    run.stdout.wait_for("Serving");
    let mut web = project.control().into_stream("connect", json!({ "port": port }));
    web.get_mut().write_all(b"GET /page HTTP/1.0\r\n\r\n").unwrap();
    assert_eq!(web.lines().last().unwrap().unwrap(), "inside");
    let open = std::fs::read_dir(format!("/proc/{}/fd", run.pid())).unwrap();
    let sockets: Vec<_> = open.filter_map(|fd| fd.ok()?.path().read_link().ok()).collect();
    let table = ["tcp", "tcp6"]
        .map(|name| std::fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default())
        .concat();
    let is_listening = |row: &&str| row.split_whitespace().nth(3) == Some("0A");
    // A run on another machine has its connections to that.
    let rows = table.lines().filter(|row| !backend.is_remote() || is_listening(row));
    let mut inodes = rows.filter_map(|row| row.split_whitespace().nth(9));
    assert!(!inodes.any(|inode| sockets.contains(&format!("socket:[{inode}]").into())));
    assert_eq!(project.shop.connections(), 0);
}

fn stream_that_cannot_be_opened_gets_its_cause_and_the_run_goes_on(backend: Backend) {
    let project = Project::new("");
    let mut run = backend.start(&project, &CONTROL, "cat");
    let mut control = project.control();
    for (method, params, code, said) in [
        ("connect", json!({ "port": 9 }), -32003, "cannot connect to port 9"),
        ("connect", json!({ "port": 0 }), -32602, "nonzero"),
        ("connect", json!({ "port": 65536 }), -32602, "u16"),
        ("exec", json!({ "argv": ["no-such\x1b"] }), -32003, r"cannot run no-such\u{1b}"),
        ("exec", json!({ "argv": [] }), -32602, "a program and its arguments"),
        ("exec", json!({ "argv": "ls" }), -32602, "sequence"),
    ] {
        let error = control.call(method, params).unwrap_err();
        assert!(
            error["code"] == code && error["message"].as_str().unwrap().contains(said),
            "{error}"
        );
    }
    // More than a socket holds, and never read.
    let flood = json!({ "argv": ["sh", "-c", "head -c 260k /dev/zero; echo written >&2"] });
    let _unread = control.into_stream("exec", flood);
    run.stderr.wait_for("written");
    run.write("alive");
    let done = run.finish();
    done.assert_says(0, &["was cut before all of it was read"]);
    assert_eq!(done.stdout, "alive");
}

fn thousand_connections_are_served_beside_stalled_readers_in_bounded_memory(backend: Backend) {
    // On a busy machine, the last connections may be idle for longer than the default allows.
    let project = Project::new(&format!("{}[limits]\nheader_seconds = 600", Project::READ_ONLY));
    let site = format!("shop.test:{}", project.shop.plain_port);
    let crowd = include_str!("../../clients/crowd.py");
    let script = "head -c 2G /dev/zero & python3 -c \"$1\" $2 1004; sleep 600";
    let mut command =
        backend.command(&project, &CONTROL, &["sh", "-c", script, "sh", crowd, &site]);
    let (_unread, stdout) = std::io::pipe().unwrap();
    let run =
        Running::start_as_is(command.stdin(Stdio::null()).stdout(stdout).stderr(Stdio::piped()));
    let _unread_too = project.control().into_stream("exec", json!({ "argv": ["yes"] }));
    run.stderr.wait_for("1000\n");
    assert!(mib(run.pid(), "VmHWM:") < 150);
}
