//! Promises 1 and 6: no way out but the proxy, and no way to the holds, the policy or a key.

use std::fs::{self, Permissions};
use std::io::ErrorKind::WouldBlock;
use std::net::UdpSocket;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;

use hb_tests::{Dns, Project, Pty, Running};

use crate::backend::{Backend, CONTROL};

crate::cases![
    loopback_is_the_only_interface_and_is_not_the_hosts,
    udp_icmp_dns_and_ipv6_have_no_way_out,
    only_system_folders_of_the_host_are_visible where Backend::is_bubblewrap,
    hosts_font_cache_can_be_read_and_not_changed where Backend::is_bubblewrap,
    host_sockets_and_pipes_are_out_of_reach,
    socket_families_that_no_namespace_confines_cannot_be_made,
    workload_has_no_privilege_and_nothing_of_the_caller,
    workload_cannot_open_the_terminal,
    work_folder_is_read_only_and_hides_hbs_own_files,
    secret_reaches_its_site_and_not_the_workload,
    control_socket_of_another_run_refuses_a_sandbox,
    each_run_has_a_new_ca_whose_key_is_in_no_file,
];

const WORK: [&str; 2] = ["--work", "."];

/// Prints the first line that a Unix socket gives, or `nothing`.
const GREETING: &str = r#"perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new($ARGV[0]); print(($s && <$s>) || "nothing\n")'"#;

fn open_to_all(path: &Path) {
    fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
}

fn loopback_is_the_only_interface_and_is_not_the_hosts(backend: Backend) {
    let project = Project::new("writable = [SHOP]\nOPEN_SHOP");
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let (tcp_port, udp_port) = (project.shop.plain_port, udp.local_addr().unwrap().port());
    let script = format!(
        "tail -n +3 /proc/net/dev | cut -d: -f1 | tr -d ' '
         tail -n +2 /proc/net/route; grep -v ' lo$' /proc/net/ipv6_route
         curl -s --noproxy '*' http://127.0.0.1:{tcp_port}/; echo curl $?
         bash -c 'echo out >/dev/udp/127.0.0.1/{udp_port}'; echo udp $?"
    );
    assert_eq!(backend.run(&project, &[], &script).stdout, "lo\ncurl 7\nudp 0\n");
    assert_eq!(project.shop.connections(), 0);
    udp.set_nonblocking(true).unwrap();
    assert_eq!(udp.recv(&mut [0; 16]).unwrap_err().kind(), WouldBlock);
}

fn udp_icmp_dns_and_ipv6_have_no_way_out(backend: Backend) {
    let (project, dns) = (Project::new("default = 'read-only'"), Dns::start(|_, _| None));
    // A host with no IPv6 has nothing there to reach.
    let v6 = UdpSocket::bind("[::1]:0").ok();
    let v6_port = v6.as_ref().map_or(9, |socket| socket.local_addr().unwrap().port());
    let script = format!(
        r#"cat /proc/net/route /proc/net/ipv6_route | grep -cv -e ^Iface -e ' lo$'
           getent ahosts data.example.test | cut -d' ' -f1 | uniq
           bash -c 'echo out >/dev/udp/127.0.0.1/{}; echo out >/dev/udp/::1/{v6_port}' 2>/dev/null
           perl -e 'print socket($s, $_, 3, 1) ? "made
" : "refused
" for 2, 10, 17'"#,
        dns.address.port()
    );
    let done = backend.run(&project, &["--dns", &dns.address.to_string()], &script);
    assert_eq!(done.stdout, "0\n127.0.0.80\nrefused\nrefused\nrefused\n");
    assert!(dns.asked().is_empty());
    if let Some(v6) = v6 {
        v6.set_nonblocking(true).unwrap();
        assert_eq!(v6.recv(&mut [0; 16]).unwrap_err().kind(), WouldBlock);
    }
}

fn only_system_folders_of_the_host_are_visible(backend: Backend) {
    let script = "ls -A / | grep -v -e ^lib -e bin$ | xargs; ls /run; ls -A /tmp; ls -d /var/*/* | grep -v -e /ca-certificates$ -e /texmf$
        ls -d /etc/shadow /etc/ssh/*key* /etc/ssh/*config* /etc/gitconfig /etc/npmrc /etc/pip.conf /etc/ssl/private /etc/machine-id /etc/apt 2>/dev/null; wc -l </etc/passwd";
    let done = backend.run(&Project::new(""), &[], script);
    assert_eq!(
        done.stdout,
        ".hb dev downloads etc proc run tmp usr var\nhb\n/var/cache/fontconfig\n1\n"
    );
}

fn hosts_font_cache_can_be_read_and_not_changed(backend: Backend) {
    let script = "cd /var/cache/fontconfig && cat *.cache-* >/dev/null && LC_ALL=C touch new 2>&1";
    let said = backend.run(&Project::new(""), &[], script).stdout;
    assert!(said.contains("Read-only file system"), "{said}");
}

fn host_sockets_and_pipes_are_out_of_reach(backend: Backend) {
    let project = Project::new("");
    fs::create_dir(project.path("deep")).unwrap();
    let (socket, pipe) = (project.path("deep/agent.sock"), project.path("deep/pipe"));
    let name = project.folder().file_name().unwrap().to_str().unwrap();
    let listeners = [
        UnixListener::bind(&socket).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap(),
    ];
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    [project.path("deep"), socket.clone(), pipe.clone()].iter().for_each(|path| open_to_all(path));
    let pipe = rustix::fs::open(
        &pipe,
        rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NONBLOCK,
        rustix::fs::Mode::empty(),
    )
    .unwrap();
    let script = format!(
        "for way in '--unix-socket deep/agent.sock' '--unix-socket {}' '--abstract-unix-socket {name}'; do
           curl -s -m 2 --noproxy '*' $way http://host/; echo $?
         done
         echo out >deep/pipe",
        socket.display(),
    );
    assert_eq!(backend.run(&project, &WORK, &script).stdout, "7\n7\n7\n");
    for listener in listeners {
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().unwrap_err().kind(), WouldBlock);
    }
    assert_eq!(rustix::io::read(pipe, &mut [0; 16]), Err(rustix::io::Errno::AGAIN));
}

fn socket_families_that_no_namespace_confines_cannot_be_made(backend: Backend) {
    // AF_INET and AF_VSOCK. The sockets are only made, and never connected.
    let script = r#"perl -e 'print socket($s, $_, 1, 0) ? "made\n" : "refused\n" for 2, 40'"#;
    assert_eq!(backend.run(&Project::new(""), &[], script).stdout, "made\nrefused\n");
}

fn workload_has_no_privilege_and_nothing_of_the_caller(backend: Backend) {
    let project = Project::new("");
    let script = "id -u | sed 's/^[1-9].*/not root/'
        grep -E -h '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f2 | sort -u
        grep -E '^(NoNewPrivs|Seccomp:)' /proc/1/status | cut -f2
        echo \"[$CALLERS_SECRET] [$GIVEN]\"; ls /proc/self/fd | xargs
        for path in /new /usr/new /etc/new; do touch $path 2>/dev/null && echo wrote $path; done
        unshare -Urm mount -t tmpfs none /tmp 2>/dev/null && echo mounted
        ls /run/docker.sock /var/run/docker.sock 2>/dev/null
        cat /etc/shadow /proc/1/environ 2>/dev/null; ls /proc/1/fd 2>/dev/null";
    let leaky_caller = ["sh", "-c", "exec \"$@\" 9<hb-policy.toml", "sh"];
    let mut command =
        backend.wrapped(&project, &leaky_caller, &["--env", "GIVEN=a=b c"], &["sh", "-c", script]);
    let done = Running::start(command.env("CALLERS_SECRET", "hunter2")).finish();
    assert_eq!(
        done.stdout, "not root\n0000000000000000\n1\n2\n1\n2\n[] [a=b c]\n0 1 2 3\n",
        "{done:?}"
    );
    // A pod's guest can bind the low ports of its own network.
    let done =
        backend.run(&project, &[], "grep ^Cap /proc/1/status | cut -f2 | sort -u | grep [1-9]");
    assert_eq!(done.stdout, if backend.is_kubernetes() { "0000000000000400\n" } else { "" });
}

fn workload_cannot_open_the_terminal(backend: Backend) {
    let project = Project::new("");
    let script = "for fd in 0 1 2; do test -t $fd && echo has $fd; done; (: </dev/tty) 2>/dev/null || echo none";
    let (_, screen) = Pty::start(&backend.command(&project, &[], &["sh", "-c", script])).finish();
    assert_eq!(screen.trim(), "none");
}

fn work_folder_is_read_only_and_hides_hbs_own_files(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    project.write("notes.txt", "mine\n");
    fs::create_dir(project.path("state")).unwrap();
    open_to_all(&project.path("state"));
    let script = format!(
        "read -r line; pwd; cat notes.txt; (: >notes.txt) 2>/dev/null || echo read-only
         cat hb-policy.toml; test -f hb-policy.toml || echo no plain file; ls -A state; {GREETING} control.sock"
    );
    let mut run = backend.start(&project, &[WORK, CONTROL].concat(), &script);
    project.control();
    // File modes must not be what protects it.
    open_to_all(&project.path("control.sock"));
    let (done, policy) =
        (run.finish(), fs::read_to_string(project.path("hb-policy.toml")).unwrap());
    assert_eq!(
        (done.stdout.as_str(), done.stderr.as_str()),
        (
            format!("{}\nmine\nread-only\n{policy}nothing\n", project.folder().display()).as_str(),
            ""
        )
    );
}

fn secret_reaches_its_site_and_not_the_workload(backend: Backend) {
    let project = Project::new(&format!(
        "secret = [{{ site = 'shop.test:TLS', header = 'x-a', file = 'token' }}, \
         {{ site = 'shop.test:TLS', header = 'x-b', env = 'HB_TEST_TOKEN' }}]\n{}",
        Project::READ_ONLY
    ));
    project.write("token", "hunter1");
    let script = format!(
        "curl -sSv {} 2>&1; cat token /proc/*/environ /proc/*/cmdline; env",
        project.shop.https("/items")
    );
    let mut command = backend.command(&project, &WORK, &["sh", "-c", &script]);
    let done = Running::start(command.env("HB_TEST_TOKEN", "hunter2")).finish();
    assert!(done.stdout.contains("teapot") && !done.stdout.contains("hunter"), "{done:?}");
    let headers = &project.shop.requests()[0].headers;
    assert_eq!([&headers["x-a"], &headers["x-b"]], ["hunter1", "hunter2"]);
}

fn control_socket_of_another_run_refuses_a_sandbox(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let mut intruder =
        backend.start(&project, &WORK, &format!("echo up; read -r line; {GREETING} control.sock"));
    intruder.stdout.wait_for("up\n");
    // This socket is made after the first sandbox started, so no mount covers it.
    let victim = backend.start(
        &project,
        &CONTROL,
        &format!("curl -sS -d item=42 {}", project.shop.https("/order")),
    );
    project.control().next("hold");
    open_to_all(&project.path("control.sock"));
    assert_eq!(intruder.finish().stdout, "up\nnothing\n");
    victim.stderr.wait_for("refused a client of the control socket");
    assert_eq!(project.shop.connections(), 0);
}

fn each_run_has_a_new_ca_whose_key_is_in_no_file(backend: Backend) {
    let project = Project::new("");
    let script = "cat $SSL_CERT_FILE; grep -rl 'PRIVATE KEY' /run /tmp";
    let [first, second] = [(); 2].map(|()| backend.run(&project, &[], script).stdout);
    assert!(
        first.starts_with("-----BEGIN CERTIFICATE") && first.ends_with("END CERTIFICATE-----\n"),
        "{first}"
    );
    assert_ne!(first, second);
    let files =
        Running::start(project.command("find").args(["state", "-type", "f", "-printf", "%f\n"]))
            .finish();
    assert_eq!(files.stdout, ".gitignore\naudit.jsonl\naudit.jsonl\n");
}
