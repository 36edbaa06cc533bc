//! A write that gets no reply makes the run's outcome unknown, whether or not it needed approval.

use std::io::Write;
use std::sync::{Mutex, mpsc};

use hb_tests::{Agent, EVENT_TIMEOUT, Scripted, eventually};
use serde_json::json;

use super::{End, end_by};
use crate::routines::WRITABLE;
use crate::{assert_has, text};

#[test]
fn unanswered_write_to_a_writable_site_is_named_and_makes_the_run_unknown() {
    let agent = Agent::trusted(WRITABLE);
    let shop = &agent.project.shop;
    let ways = [End::Close, End::Stop, End::DaemonKilled, End::SupervisorKilled, End::Idle];
    for (earlier, way) in ways.into_iter().enumerate() {
        if way == End::Idle {
            agent.set("backend = 'bubblewrap'\nrun_idle_seconds = 2");
        }
        let path = if way == End::Idle { "/die" } else { "/stall" };
        shop.set_page(&format!(
            "<script>navigator.sendBeacon('{path}?ticket=swordfish', 'tea')</script>"
        ));
        agent.browser(&["open", &shop.https("/page")]);
        eventually("the write", || (agent.writes().len() > earlier).then_some(()));
        let record = end_by(&agent, way);
        assert_eq!(record["state"], "unknown", "{way:?}: {record}");
        let write = format!("POST {}?ticket=[masked]", shop.https(path));
        assert_has(text(&record["summary"]), &[&write, "Check on the site"]);
        assert!(!record.to_string().contains("swordfish"));
    }
}

#[test]
fn close_waits_for_the_reply_to_a_write_that_is_under_way() {
    // The site replies only once the page has shown that it is still alive, 3 seconds after its write.
    let (alive, seen_alive) = mpsc::channel();
    let seen_alive = Mutex::new(seen_alive);
    let server = Scripted::start(move |head, mut tcp| {
        let page = "<link rel=icon href=data:,><script>onload = () => setTimeout(() => {
            fetch('/save', { method: 'POST' }); setTimeout(() => fetch('/alive'), 3000) }, 1000)</script>";
        if head.starts_with("GET /alive") {
            alive.send(()).unwrap();
        } else if head.starts_with("POST")
            && seen_alive.lock().unwrap().recv_timeout(EVENT_TIMEOUT).is_err()
        {
            return;
        }
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/html\r\nconnection: close";
        let _ = write!(tcp, "{head}\r\ncontent-length: {}\r\n\r\n{page}", page.len());
    });
    let agent = Agent::trusted(&server.policy("writable"));
    agent.ok(&["open", &server.url("/")]);
    eventually("the write", || server.heads().into_iter().find(|head| head.starts_with("POST")));
    let closed = agent.ok(&["close"]);
    assert_eq!(closed["state"], "done", "{closed}");
}

#[test]
fn adapter_that_fails_after_an_approved_write_is_unknown() {
    let agent = Agent::trusted(Agent::POLICY);
    let body =
        "await fetch('/order', { method: 'POST', body: 'tea' }); throw new Error('half way');";
    agent.approved_adapter("order", json!({ "readOnly": false }), body);
    agent.site("held", &["run", "order"]);
    agent.at_terminal(&["op", "holds"], &["y"]);
    assert_has(text(&agent.awaits("unknown")["summary"]), &["sent: 1.", "Check on the site"]);
    assert_eq!(agent.writes(), ["POST /order tea"]);
}
