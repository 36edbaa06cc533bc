//! Promise 2: no connection to a closed address. Every address here is on loopback.

use hb_tests::{Dns, Project};

use crate::{CONTROL, Proxy, unattended};

const BY_DNS: &str =
    "default = 'read-only'\n[[private]]\nsite = 'dns.test:PORT'\naddresses = ['127.0.0.1']";

fn with_dns(project: &Project, dns: &Dns) -> Proxy {
    Proxy::start(project, &[&CONTROL[..], &["--dns", &dns.address.to_string()]].concat())
}

fn url(project: &Project, host: &str) -> String {
    format!("http://{host}:{}/items", project.shop.plain_port)
}

#[test]
fn closed_address_is_never_dialled_however_it_is_spelt() {
    let (project, proxy) = unattended("default = 'read-only'\nOPEN_SHOP");
    for host in [
        "intranet.test",
        "INTRANET.test.",
        "localhost",
        "app.localhost",
        "127.0.0.1",
        "127.1",
        "0x7f.1",
        "2130706433",
        "0177.0.0.1",
        "[::ffff:127.0.0.1]",
        "[::1]",
    ] {
        proxy.get(&url(&project, host)).assert_refused(403, "private-address");
    }
    proxy
        .get(&project.shop.https("/").replace("shop", "intranet"))
        .assert_refused(403, "private-address");
    assert_eq!(project.shop.connections(), 0);
    assert_eq!(proxy.get(&url(&project, "shop.test")).status, 200);
    proxy.process.stderr.wait_for("It resolves to [127.0.0.1]");
}

#[test]
fn dns_that_changes_its_answer_cannot_move_a_request() {
    let project = Project::new(BY_DNS);
    let closed = project.shop.twin_at([127, 0, 0, 2]);
    let mut answers = ["127.0.0.1"].into_iter().chain(["127.0.0.2"].into_iter().cycle());
    let dns =
        Dns::start(move |_, v6| Some(if v6 { vec![] } else { vec![answers.next().unwrap()] }));
    let proxy = with_dns(&project, &dns);
    let mut control = project.control();

    let mut write = proxy.post(&url(&project, "dns.test"), "item=42");
    let hold = control.next("hold");
    proxy.get(&url(&project, "dns.test")).assert_refused(403, "private-address");
    control.answer(&hold, true).unwrap();
    assert_eq!(write.reply().status, 200);
    // A connection to the first address is now kept, and must not be used either.
    proxy.get(&url(&project, "dns.test")).assert_refused(403, "private-address");
    assert_eq!(project.shop.log(), ["POST /items item=42"]);
    assert_eq!(closed.connections(), 0);
}

#[test]
fn one_closed_answer_in_either_family_refuses_the_name() {
    for (v4, v6) in [(vec!["127.0.0.1", "127.0.0.2"], vec![]), (vec!["127.0.0.1"], vec!["::1"])] {
        let project = Project::new(BY_DNS);
        let dns =
            Dns::start(move |_, wants_v6| Some(if wants_v6 { v6.clone() } else { v4.clone() }));
        with_dns(&project, &dns)
            .get(&url(&project, "dns.test"))
            .assert_refused(403, "private-address");
        assert_eq!(project.shop.connections(), 0);
    }
}

#[test]
fn family_that_answers_is_judged_and_used_when_the_other_fails_or_is_silent() {
    for is_silent in [false, true] {
        let project = Project::new(BY_DNS);
        let script = |name: &str, v6: bool| match name {
            "dns.test" => (!v6).then(|| vec!["127.0.0.1"]),
            "closed.test" => (!v6).then(|| vec!["127.0.0.2"]),
            _ => Some(vec![]),
        };
        let dns = if is_silent { Dns::with_silence(script) } else { Dns::start(script) };
        let proxy = with_dns(&project, &dns);
        proxy.get(&url(&project, "closed.test")).assert_refused(403, "private-address");
        proxy.get(&url(&project, "nowhere.test")).assert_refused(502, "dns-failed");
        assert_eq!(project.shop.connections(), 0);
        assert_eq!(proxy.get(&url(&project, "dns.test")).status, 200);
    }
}

/// The proxy has files and a network of its own here, and each answer is a closed address.
#[test]
fn hosts_and_resolv_conf_are_read_again_when_they_change() {
    let project = Project::new("default = 'read-only'");
    project.write(
        "dns.py",
        "import select, socket
servers = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
for number, server in enumerate(servers): server.bind((f'127.0.0.{5 + number}', 53))
print(flush=True)
while True:
    server = select.select(servers, [], [])[0][0]
    query, client = server.recvfrom(512)
    question = query[12:query.index(0, 12) + 5]
    record = bytes.fromhex('c00c00010001000000ff0004') + socket.inet_aton(server.getsockname()[0])
    is_v4 = question[-3] == 1
    server.sendto(query[:2] + bytes([129, 128, 0, 1, 0, is_v4, 0, 0, 0, 0]) + question + record * is_v4, client)",
    );
    let script = "ip link set lo up; touch hosts resolv.conf; mkfifo dns-up proxy-up
        for file in hosts resolv.conf; do mount --bind $file /etc/$file; done
        python3 dns.py >dns-up & read line <dns-up
        \"$0\" serve --policy hb-policy.toml --state state >proxy-up & read line <proxy-up
        visit() { curl -so /dev/null --proxy 127.0.0.1:3128 http://vpn.test/; }
        echo nameserver 127.0.0.5 >resolv.conf; visit
        echo nameserver 127.0.0.6 '# changed' >resolv.conf; visit
        echo 127.0.0.7 vpn.test >hosts; visit";
    let mut unshare = project.command("unshare");
    unshare.args([
        "--map-root-user",
        "--net",
        "--mount",
        "--pid",
        "--kill-child",
        "sh",
        "-ec",
        script,
    ]);
    hb_tests::Running::start(unshare.arg(hb_tests::binary("hb-proxy")))
        .finish()
        .assert_says(0, &[]);
    let log = project.audit("state/audit.jsonl");
    let addresses: Vec<_> = log.iter().filter_map(|line| line["addresses"][0].as_str()).collect();
    assert_eq!(addresses, ["127.0.0.5", "127.0.0.6", "127.0.0.7"]);
}

#[test]
fn denied_or_unanswered_name_is_never_looked_up() {
    let project = Project::new("blocked = ['blocked.test']\nread_only = ['listed.test:PORT']");
    let dns = Dns::start(|_, _| Some(vec![]));
    let proxy = with_dns(&project, &dns);
    let mut control = project.control();
    proxy.get(&url(&project, "data.blocked.test")).assert_refused(403, "blocked-site");
    let mut unanswered = proxy.send("GET", &url(&project, "unlisted.test"), "", "");
    control.settle_next(serde_json::json!({ "allow": false }), "denied");
    unanswered.reply().assert_refused(403, "denied");
    proxy.get(&url(&project, "listed.test")).assert_refused(502, "dns-failed");
    assert_eq!(dns.asked(), ["listed.test"]);
}

#[test]
fn redirect_is_judged_as_a_new_request() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    let bounce = project.shop.https(&format!("/redirect?{}", url(&project, "intranet.test")));
    assert_eq!(proxy.get(&bounce).status, 302);
    let followed = proxy.curl(&project, &["-L", &bounce]).finish();
    assert!(followed.stdout.contains("private-address"), "{followed:?}");
    assert!(project.shop.log().iter().all(|line| line.starts_with("GET /redirect")));
}

#[test]
fn listed_localhost_port_is_open_but_the_proxys_own_never_is() {
    let (project, proxy, mut control) = crate::attended("");
    project.set_policy(&format!("writable = ['localhost:PORT', '{}']", proxy.address));
    control.call("reload", serde_json::Value::Null).unwrap();
    assert_eq!(proxy.get(&url(&project, "localhost")).status, 200);
    proxy.get(&format!("http://{}/", proxy.address)).assert_refused(403, "private-address");
}

/// `check` dials nothing, and the address is on an interface of a namespace of its own.
#[test]
fn public_network_of_an_interface_is_closed() {
    let project = Project::new("default = 'read-only'");
    let script = "ip address add 8.8.8.1/24 dev lo && for address in 8.8.8.8 8.8.9.8; do \
                  \"$0\" check --policy hb-policy.toml --address $address GET https://a.test/; done";
    let mut unshare = project.command("unshare");
    unshare
        .args(["--map-root-user", "--net", "sh", "-c", script])
        .arg(hb_tests::binary("hb-proxy"));
    let said = hb_tests::Running::start(&mut unshare).finish().stdout;
    assert!(said.starts_with("deny (private-address)") && said.contains("\nallow\n"), "{said}");
}
