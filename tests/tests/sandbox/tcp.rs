//! `[[tcp]]` with real clients, which are given no set-up.

use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::process::Command;

use hb_tests::{Project, Running, TcpServer, tool};
use serde_json::json;

use crate::backend::{Backend, CONTROL, is_root, make_writable, shell};

crate::cases![
    git_over_ssh_uses_a_mounted_key_and_each_connection_is_asked_about,
    psql_reaches_a_listed_database_by_name_and_on_localhost where Backend::is_plain_bubblewrap,
    unlisted_port_gets_a_notice_with_the_entry_which_works_after_a_reload,
    listed_name_keeps_its_web_ports_and_another_name_does_not_get_its_tcp,
    notice_names_the_port_of_each_kind_of_client_and_no_connection_that_was_made,
];

const RESOLVE: &str = "--resolve=db.test=127.0.0.1";

/// Prints the server's greeting, or `refused`. Its arguments are a host and a port.
const GREETING: &str = "greet() { python3 -c '
import socket, sys
try: print(socket.create_connection((sys.argv[1], sys.argv[2])).recv(5).decode())
except ConnectionError: print(\"refused\")' \"$@\"; }\n";

fn git_over_ssh_uses_a_mounted_key_and_each_connection_is_asked_about(backend: Backend) {
    let project = Project::new("");
    let keys = project.shop.git_folder().to_owned();
    let folder = keys.display().to_string();
    let server = TcpServer::start(move |tcp| {
        let mut sshd = Command::new(tool("servers-1", "usr/sbin/sshd"));
        sshd.args(["-i", "-f", "/dev/null", "-o", "StrictModes=no", "-h"]).arg(keys.join("host"));
        sshd.arg(format!("-oAuthorizedKeysFile={}/authorized", keys.display()));
        sshd.stdin(OwnedFd::from(tcp.try_clone().unwrap()))
            .stdout(OwnedFd::from(tcp))
            .status()
            .unwrap();
    });
    project.set_policy(&server.entry("hold"));
    let user = shell(
        &project,
        &format!(
            "mkdir -p me/.ssh app; for key in me/.ssh/id_ed25519 {folder}/host; do ssh-keygen -q -t ed25519 -N '' -f $key; done
             cp me/.ssh/id_ed25519.pub {folder}/authorized; echo \"[db.test]:{} $(cat {folder}/host.pub)\" >me/.ssh/known_hosts
             git init -q -b main {folder}/app; git -C {folder}/app -c user.name=a -c user.email=a@shop.test commit -q --allow-empty -m a
             id -un",
            server.port
        ),
    );
    make_writable(&project);
    let flags = [RESOLVE, CONTROL[0], CONTROL[1], "--mount=me/.ssh", "--expose=me/.ssh/id_ed25519"];
    let list =
        format!("git ls-remote --heads ssh://{}@db.test:{}{folder}/app", user.trim(), server.port);
    let mut run = backend.start(&project, &flags, &format!("{list} || hb-refusals; {list}"));
    let mut control = project.control();
    assert_eq!(control.settle_next(json!({ "allow": false }), "denied")["kind"], "tcp");
    assert_eq!(server.connections(), 0);
    control.settle_next(json!({ "allow": true }), "sent");
    let done = run.finish();
    assert!(
        done.stdout.contains("denied the connection to db.test")
            && done.stdout.ends_with("refs/heads/main\n"),
        "{done:?}"
    );
}

#[expect(clippy::disallowed_methods, reason = "this is the test's own database")]
fn psql_reaches_a_listed_database_by_name_and_on_localhost(backend: Backend) {
    let project = Project::new("");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    // PostgreSQL does not run as root, and another user may be unable to enter root's home.
    let as_user = if is_root() { "setpriv --reuid 65534 --regid 65534 --clear-groups" } else { "" };
    let script = format!(
        "mkdir -m 777 db; cd db; for f in lib share; do mkdir -p usr/$f; cp -r {}/$f/postgresql usr/$f; done; bin=$(echo usr/lib/postgresql/*/bin)
         {as_user} $bin/initdb --no-sync --no-locale -U me data >&2; exec {as_user} $bin/postgres -D data -k '' -h 127.0.0.1 -p {port}",
        tool("servers-1", "usr").display()
    );
    let mut database = Running::start(project.command("sh").args(["-ec", &script]));
    database.stderr.wait_for("ready to accept connections");
    TcpStream::connect(("127.0.0.1", port)).unwrap();
    let entries = ["db.test", "localhost"]
        .map(|host| format!("{{ site = '{host}:{port}', action = 'allow' }}"));
    project.set_policy(&format!(
        "tcp = [{}]\nprivate = [{{ site = 'db.test:{port}', addresses = ['127.0.0.1'] }}]",
        entries.join(", ")
    ));
    let script = format!(
        "for host in db.test localhost; do psql -h $host -p {port} -U me postgres -Atc 'select 6 * 7'; done"
    );
    let done = backend.run(&project, &[RESOLVE], &script);
    database.signal(rustix::process::Signal::INT);
    database.finish();
    assert_eq!((done.stdout.as_str(), done.stderr.as_str()), ("42\n42\n", ""));
}

fn unlisted_port_gets_a_notice_with_the_entry_which_works_after_a_reload(backend: Backend) {
    let server = TcpServer::echo();
    let project = Project::new("");
    let greet = format!("{GREETING}greet db.test {}", server.port);
    let entry = format!("[[tcp]] site = \"db.test:{}\"", server.port);
    backend.run(&project, &[RESOLVE], &greet).assert_says(0, &[&entry]);

    let mut run =
        backend.start(&project, &[RESOLVE], &format!("while read line; do {greet}; done"));
    let reload = || Running::start(backend.bare(&project, &[]).arg("reload")).finish();
    run.write("\n");
    run.stdout.wait_for("refused\n");
    assert_eq!(server.connections(), 0);
    project.set_policy(&server.entry("allow"));
    reload().assert_says(0, &[]);
    run.write("\n");
    run.stdout.wait_for("hello\n");
    project.set_policy("tcp = 1");
    reload().assert_says(1, &["keeps its old policy", "hb-policy.toml:1"]);
    project.set_policy("");
    reload().assert_says(0, &[]);
    run.write("\n");
    assert_eq!(
        (run.finish().stdout.as_str(), server.connections()),
        ("refused\nhello\nrefused\n", 1)
    );
}

fn listed_name_keeps_its_web_ports_and_another_name_does_not_get_its_tcp(backend: Backend) {
    let server = TcpServer::echo();
    let project = Project::new(&format!("default = 'blocked'\n{}", server.entry("allow")));
    let script = format!(
        "{GREETING}greet db.test {0}; greet other.test {0}; curl --noproxy '*' -so /dev/null -w '%header{{hb-reason}}' https://db.test/",
        server.port
    );
    let done = backend.run(&project, &[RESOLVE, "--resolve=other.test=127.0.0.1"], &script);
    assert_eq!((done.stdout.as_str(), server.connections()), ("hello\nrefused\nunlisted-site", 1));
}

fn notice_names_the_port_of_each_kind_of_client_and_no_connection_that_was_made(backend: Backend) {
    let project = Project::new("read_only = [SHOP]\nOPEN_SHOP");
    let connect = |arguments| format!("python3 -c 'import socket; {arguments}' 2>/dev/null");
    // A blocking `connect`, one that does not block, one through IPv6, and one whose lookup names no port.
    let clients = [
        "ssh -T git.test".into(),
        connect("socket.create_connection((\"db.test\", 5432), 5)"),
        connect(
            "s = socket.socket(socket.AF_INET6); s.settimeout(5); s.connect((\"::ffff:\" + socket.gethostbyname(\"java.test\"), 3306))",
        ),
        "node -e 'require(\"net\").connect(6379, \"cache.test\")' 2>/dev/null".into(),
    ];
    let script =
        clients.map(|client| format!("{client}; curl -s --noproxy '*' http://other.test/\n"));
    let done = backend.run(&project, &[], &format!("{} ssh -T -p 2222 last.test", script.concat()));
    assert_eq!(done.stdout.matches("no-approver").count(), 4, "{}", done.stdout);
    let entries = done.stderr.split("[[tcp]] site = \"").skip(1);
    let sites: Vec<_> = entries.map(|entry| entry.split('"').next().unwrap()).collect();
    assert_eq!(
        sites,
        ["git.test:22", "db.test:5432", "java.test:3306", "cache.test:6379", "last.test:2222"]
    );
    // The guest's socket for this is not the workload's to open.
    let open = "python3 -c 'import socket; socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, 4)'";
    backend.run(&project, &[], open).assert_says(1, &["Function not implemented"]);
}
