//! A policy that changes under what is open, and a proxy that stops.

use std::io::Read;

use hb_tests::{Project, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::websocket::{assert_closed, open};
use crate::{CONTROL, Proxy, UNLISTED, WRITABLE, attended, unattended};

#[test]
fn open_connection_and_streaming_reply_are_judged_again() {
    for (policy, reason) in
        [("blocked = ['shop.test']", "blocked-site"), ("read_only = [SHOP]", "private-address")]
    {
        let (project, proxy, mut control) = attended(WRITABLE);
        let url = project.shop.https("/items");
        let mut kept = proxy.send("GET", &url, "", "");
        assert_eq!(kept.reply().status, 200);
        let mut streams = ["--http1.1", "--http2"]
            .map(|version| proxy.curl(&project, &["-N", version, &project.shop.https("/slow")]));
        streams.iter().for_each(|curl| drop(curl.stdout.wait_for("first\n")));
        let mut polling = proxy.send("GET", &project.shop.https("/stall"), "", "");
        eventually("the long poll", || (project.shop.requests().len() == 4).then_some(()));
        project.set_policy(policy);
        control.call("reload", Value::Null).unwrap();
        assert!(streams.iter_mut().all(|curl| curl.finish().status != 0));
        polling.reply().assert_refused(403, reason);
        kept.request("GET", &url, "", "").reply().assert_refused(403, reason);
        assert_eq!(project.shop.requests().len(), 4);
    }
}

#[test]
fn upload_is_cut_when_its_site_stops_being_writable_and_a_download_is_not() {
    let (project, proxy, mut control) = attended(WRITABLE);
    let mut download = proxy.curl(&project, &["-N", &project.shop.https("/slow")]);
    download.stdout.wait_for("first\n");
    let mut upload =
        proxy.send("PUT", &project.shop.https("/order"), "Transfer-Encoding: chunked\r\n", "");
    upload.send("4\r\nhalf\r\n");
    eventually("the first half", || {
        project.shop.log().contains(&"PUT /order half".into()).then_some(())
    });
    project.set_policy(Project::READ_ONLY);
    control.call("reload", Value::Null).unwrap();
    upload.reply().assert_refused(502, "outcome-unknown");
    assert!(!project.shop.requests()[1].complete);
    project.shop.release();
    assert_eq!(download.finish().stdout, "first\nsecond\n");
}

#[test]
fn entry_that_expires_and_an_answer_that_is_revoked_end_what_relied_on_them() {
    let (project, proxy, mut control) = attended(UNLISTED);
    let mut curl = proxy.curl(&project, &["-N", &project.shop.https("/slow")]);
    let site = control.settle_next(json!({ "allow": true }), "allowed")["site"].clone();
    curl.stdout.wait_for("first\n");
    let mut socket = open(&project, &proxy);
    let end = jiff::Timestamp::now() + std::time::Duration::from_secs(2);
    project.set_policy(&format!("read_only = [{{ site = {site}, expires = '{end}' }}]\nOPEN_SHOP"));
    control.call("reload", Value::Null).unwrap();
    control.call("revoke", json!({ "id": site })).unwrap();
    assert_closed(&mut socket, 1008, "unlisted-site");
    assert!(curl.finish().status != 0 && jiff::Timestamp::now() >= end);
}

#[test]
fn no_request_sees_half_of_a_reload() {
    // Either policy refuses, but the name of the one with the addresses of the other would pass.
    let policies = ["read_only = [SHOP]", "blocked = ['shop.test']\nOPEN_SHOP"];
    let (project, proxy, mut control) = attended(policies[0]);
    std::thread::scope(|scope| {
        let clients = [(); 3].map(|()| {
            scope.spawn(|| {
                let mut wire = proxy.wire();
                (0..300).for_each(|_| {
                    assert_eq!(
                        wire.request("GET", &project.shop.http("/"), "", "").reply().status,
                        403
                    )
                });
            })
        });
        for policy in policies
            .iter()
            .cycle()
            .take_while(|_| !clients.iter().all(|client| client.is_finished()))
        {
            project.set_policy(policy);
            control.call("reload", Value::Null).unwrap();
        }
    });
    assert_eq!(project.shop.connections(), 0);
}

#[test]
fn stop_finishes_replies_and_refuses_held_requests() {
    let project = Project::new(&format!("{}[limits]\nstop_seconds = 3600", Project::READ_ONLY));
    let mut proxy = Proxy::start(&project, &CONTROL);
    let mut control = project.control();
    let mut streams = ["--http1.1", "--http2"]
        .map(|version| proxy.curl(&project, &["-N", version, &project.shop.https("/slow")]));
    streams.iter().for_each(|curl| drop(curl.stdout.wait_for("first\n")));
    let (mut idle, shared) =
        (proxy.send("GET", &project.shop.http("/items"), "", ""), proxy.http2(&project.shop));
    assert_eq!((idle.reply().status, shared.get("/items").status), (200, 200));
    let mut socket = open(&project, &proxy);
    let mut held = proxy.post(&project.shop.https("/order"), "item=42");
    let hold = control.next("hold");

    proxy.process.signal(Signal::TERM);
    control.expect_settled(&hold, "withdrawn");
    held.reply().assert_refused(503, "overloaded");
    assert_closed(&mut socket, 1001, "stopping");
    assert_eq!(idle.read(&mut [0]).unwrap(), 0);
    drop(socket);
    streams.iter().for_each(|_| project.shop.release());
    for curl in &mut streams {
        let done = curl.finish();
        assert_eq!((done.status, done.stdout.as_str()), (0, "first\nsecond\n"));
    }
    proxy.process.finish().assert_says(0, &["its head is"]);
}

#[test]
fn stop_cuts_what_outlasts_its_limit_or_a_second_signal() {
    for (seconds, signals) in [(1, [Signal::TERM].as_slice()), (3600, &[Signal::TERM, Signal::INT])]
    {
        let (project, mut proxy) =
            unattended(&format!("{}[limits]\nstop_seconds = {seconds}", Project::READ_ONLY));
        let (mut curl, mut socket) =
            (proxy.curl(&project, &["-N", &project.shop.https("/slow")]), open(&project, &proxy));
        curl.stdout.wait_for("first\n");
        proxy.process.signal(signals[0]);
        assert_closed(&mut socket, 1001, "stopping");
        signals[1..].iter().for_each(|signal| proxy.process.signal(*signal));
        assert_eq!(proxy.process.finish().status, 0);
        assert_ne!(curl.finish().status, 0);
    }
}
