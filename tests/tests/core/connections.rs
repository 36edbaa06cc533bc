//! Writes that wait never use up the browser's connections to a site that speaks only HTTP/1.1.

use hb_tests::{Agent, Pty, eventually};

use crate::{assert_has, text};

const POLICY: &str = "read_only = [SHOP, 'localhost:PORT', 'localhost:TLS']\nOPEN_SHOP";

/// Chromium opens at most six HTTP/1.1 connections to a site.
const WRITES: usize = 10;

fn assert_reads_pass_while_writes_wait(agent: &Agent, origin: &str) {
    agent.project.shop.set_page(&format!(
        "<button onclick=\"for (let n = 0; n < {WRITES}; n++) fetch('/order', {{ method: 'POST', body: 'n=' + n }})\">Order</button>"
    ));
    agent.ok(&["open", &format!("{origin}/page")]);
    assert_eq!(agent.click("Order")["status"], "held");
    eventually("every write's hold", || {
        (agent.json(&["op", "holds"])["holds"].as_array()?.len() == WRITES).then_some(())
    });
    agent.ok(&["open", &format!("{origin}/items"), "--new-tab"]);
    assert_has(&agent.snapshot(&[]), &["a teapot"]);
    assert_has(text(&agent.ok(&["fetch", "/items"])["body"]), &["a teapot"]);
    assert_eq!(agent.writes(), [""; 0]);

    let mut terminal = Pty::start(&agent.command(&["op", "holds"]));
    let mut answered = 0;
    eventually("every answer", || {
        let screen = terminal.screen.text();
        if screen.matches("[y/n] ").count() > answered {
            answered += 1;
            terminal.answer(answered, "y");
        }
        screen.contains("Nothing is waiting").then_some(())
    });
    let arrived = || agent.project.shop.requests().into_iter().filter(|got| got.method == "POST");
    eventually("every write", || {
        (arrived().filter(|got| got.complete).count() >= WRITES).then_some(())
    });
    let mut writes = agent.writes();
    writes.sort();
    assert_eq!(writes, (0..WRITES).map(|n| format!("POST /order n={n}")).collect::<Vec<_>>());
    assert!(arrived().all(|got| got.headers["content-length"] == "3"));
}

#[test]
fn plain_http_site_is_read_while_ten_writes_wait() {
    let agent = Agent::trusted(POLICY);
    assert_reads_pass_while_writes_wait(&agent, &agent.project.shop.http(""));
}

#[test]
fn localhost_is_read_while_ten_writes_wait() {
    let agent = Agent::trusted(POLICY);
    let origin = format!("http://localhost:{}", agent.project.shop.plain_port);
    assert_reads_pass_while_writes_wait(&agent, &origin);
}

#[test]
fn https_site_is_read_while_ten_writes_wait() {
    let agent = Agent::trusted(POLICY);
    assert_reads_pass_while_writes_wait(&agent, &agent.project.shop.https(""));
}

#[test]
fn plain_http_page_keeps_its_redirects_cookies_statuses_and_sockets() {
    let agent = Agent::trusted(POLICY);
    let shop = &agent.project.shop;
    let (plain, tls) = (shop.plain_port, shop.tls_port);
    shop.set_page(&format!(
        "<body><script>
        document.cookie = 'a=1'; document.cookie = 'b=2';
        const say = (text) => document.body.append(text + '. ');
        for (const url of ['ws://localhost:{plain}', 'ws://shop.test:{plain}', 'wss://localhost:{tls}'])
            new WebSocket(url + '/socket').onmessage = (event) => say(event.data + ' from ' + url);
        fetch('/status?401').then((reply) => say('Status ' + reply.status));
        fetch('/bytes?3000000').then((reply) => reply.text()).then((text) => say('Read ' + text.length));
        </script>"
    ));
    agent.ok(&["open", &format!("http://localhost:{plain}/redirect?/page")]);
    for socket in ["ws://localhost", "ws://shop.test", "wss://localhost"] {
        agent.sees(&format!("hello from {socket}"));
    }
    agent.sees("Status 401");
    agent.sees("Read 3000000");
    let with_cookies = shop.requests().into_iter().find(|got| got.target == "/status?401").unwrap();
    assert_eq!(with_cookies.headers.get_all("cookie").iter().collect::<Vec<_>>(), ["a=1; b=2"]);
}

#[test]
fn unlisted_port_of_localhost_is_refused_by_the_proxy_with_a_next_step() {
    let agent = Agent::trusted(Agent::POLICY);
    let site = format!("localhost:{}", agent.project.shop.plain_port);
    let refused = agent.fails("refused", &["open", &format!("http://{site}/items")]);
    assert_eq!(refused["reason"], "private-address");
    assert_has(text(&refused["next"]), &[&site]);
    assert_eq!(agent.project.shop.connections(), 0);
}
