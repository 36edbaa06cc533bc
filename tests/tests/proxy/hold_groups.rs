//! What keeps many or large holds manageable: groups, refused pings, previews, and bodies in files.

use std::collections::HashSet;
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use hb_tests::{Dns, Project};
use serde_json::{Value, json};

use crate::{CONTROL, Proxy, WRITABLE, attended};

pub(crate) const BEACON: &str = "Sec-Fetch-Mode: no-cors\r\nSec-Fetch-Dest: empty\r\n";

#[test]
fn pings_and_reports_are_refused_with_no_question_and_no_look_up() {
    let (project, dns) = (Project::new(Project::READ_ONLY), Dns::start(|_, _| None));
    let proxy =
        Proxy::start(&project, &[CONTROL[0], CONTROL[1], "--dns", &dns.address.to_string()]);
    let kinds = [
        "Content-Type: text/ping",
        "Content-Type: application/csp-report",
        "Sec-Fetch-Dest: report",
    ];
    for header in kinds.map(|header| format!("{header}\r\n")) {
        for url in [project.shop.https("/order"), "http://new.test/".into()] {
            proxy.send("POST", &url, &header, "PING").reply().assert_refused(403, "rule");
        }
    }
    assert_eq!((project.shop.connections(), dns.asked().len()), (0, 0));
    project.set_policy(WRITABLE);
    project.control().call("reload", Value::Null).unwrap();
    assert_eq!(
        proxy
            .send("POST", &project.shop.https("/order"), "Content-Type: text/ping\r\n", "PING")
            .reply()
            .status,
        200
    );
}

#[test]
fn first_visits_of_one_page_share_a_group_and_nothing_else_joins_it() {
    let (_project, proxy, mut control) = attended("");
    let mut visit = |host: &str, headers: &str| {
        (proxy.send("GET", &format!("http://{host}/"), headers, ""), control.next("hold"))
    };
    let loads: Vec<_> = (0..30)
        .map(|n| visit(&format!("cdn{n}.test"), "Referer: https://news.test/a?b\r\n"))
        .collect();
    let (group, page) = (&loads[0].1["group"], &loads[0].1["page"]);
    assert!(
        group.is_string()
            && page == "news.test"
            && loads.iter().all(|(_, hold)| hold["group"] == *group)
    );
    let elsewhere = visit("a.test", "Referer: https://blog.test/\r\n");
    assert!(elsewhere.1["group"].is_string() && elsewhere.1["group"] != *group);
    assert_eq!(
        visit("b.test", "Referer: https://news.test/\r\nSec-Fetch-Dest: document\r\n").1["group"],
        Value::Null
    );
}

#[test]
fn hundreds_of_beacons_are_one_group_and_one_denial_ends_them_all() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let beacon = |n: usize| {
        proxy.send(
            "POST",
            &project.shop.http(&format!("/collect?t={n}")),
            BEACON,
            &format!("event {n}"),
        )
    };
    let (mut wires, holds): (Vec<_>, Vec<_>) =
        (0..300).map(|n| (beacon(n), control.next("hold"))).unzip();
    assert_eq!(
        holds.iter().map(|hold| hold["group"].as_str().unwrap()).collect::<HashSet<_>>().len(),
        1
    );
    let (_order, order) =
        (proxy.send("POST", &project.shop.http("/order"), BEACON, "item=42"), control.next("hold"));
    assert_ne!(order["group"], holds[0]["group"]);

    // Looking like a beacon gains nothing: an approval is for one hold.
    control.answer(&holds[0], true).unwrap();
    assert_eq!(wires.remove(0).reply().status, 404);
    control
        .call("answer", json!({ "id": holds[1]["id"], "allow": false, "scope": "run" }))
        .unwrap();
    wires.push(beacon(1000));
    wires.iter_mut().for_each(|wire| wire.reply().assert_refused(403, "denied"));
    assert_eq!(control.call("holds", Value::Null).unwrap(), json!({ "holds": [order] }));
    assert_eq!(project.shop.log(), ["POST /collect?t=0 event 0"]);
}

#[test]
fn flood_that_does_not_look_like_beacons_is_grouped_from_its_fourth_write() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let held: Vec<_> = (0..6)
        .map(|n| {
            (
                proxy.post(&project.shop.http("/log"), &n.to_string()),
                control.next("hold")["group"].clone(),
            )
        })
        .collect();
    assert!(held[..3].iter().all(|(_, group)| group.is_null()));
    assert!(held[3..].iter().all(|(_, group)| group.is_string() && *group == held[3].1));
    let _disguised = proxy.send(
        "POST",
        &project.shop.http("/log"),
        &format!("{BEACON}X-HTTP-Method: DELETE\r\n"),
        "",
    );
    assert_eq!(control.next("hold")["group"], Value::Null);
}

#[test]
fn first_visits_of_no_page_are_grouped_from_the_fourth() {
    let (_project, proxy, mut control) = attended("");
    let visit = |n| {
        (
            proxy.send("GET", &format!("http://s{n}.test/"), "", ""),
            control.next("hold")["group"].clone(),
        )
    };
    let (_wires, groups): (Vec<_>, Vec<_>) = (0..5).map(visit).unzip();
    assert!(
        groups[..3].iter().all(Value::is_null) && groups[3].is_string() && groups[3] == groups[4]
    );
}

#[test]
fn beacons_leave_streams_for_the_page() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let client = proxy.http2(&project.shop);
    let beacon = || client.send("POST", "/collect", &[("sec-fetch-mode", "no-cors")], "seen");
    let _held: Vec<_> = (0..200).map(|_| (beacon(), control.next("hold"))).collect();
    beacon().reply().assert_refused(503, "overloaded");
    let _order = client.send("POST", "/order", &[], "item=42");
    assert_eq!(control.next("hold")["preview"], "item=42");
}

#[test]
fn upload_shows_its_file_and_waits_in_a_private_file_with_no_name() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let content = "0123456789".repeat(3_000_000);
    project.write("plan.txt", &content);
    let before = proxy.peak_memory();
    let url = project.shop.https("/order");
    let mut curl = proxy
        .curl(&project, &["-F", "doc=@plan.txt", "-F", "password=hunter2", "-F", "to=ann", &url]);
    let hold = control.next("hold");
    assert_eq!(
        hold["preview"],
        "doc: file \"plan.txt\", 30000000 bytes, text/plain\npassword=[masked]\nto=ann"
    );
    assert_eq!(hold["preview_truncated"], true);
    let spools = || {
        let open =
            std::fs::read_dir(format!("/proc/{}/fd", proxy.process.pid())).unwrap().flatten();
        open.filter_map(|fd| fd.path().metadata().ok())
            .filter(|file| file.len() > 30_000_000)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        spools().iter().map(|file| (file.nlink(), file.mode() & 0o777)).collect::<Vec<_>>(),
        [(0, 0o600)]
    );
    assert!(proxy.peak_memory() < before + content.len());
    control.answer(&hold, true).unwrap();
    assert_eq!(curl.finish().stdout, "order placed\n");
    assert!(String::from_utf8_lossy(&project.shop.requests()[0].body).contains(&content));
    hb_tests::eventually("the file to go", || spools().is_empty().then_some(()));
}

#[test]
fn compressed_body_is_shown_opened_and_sent_as_it_came() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let text = "{\"note\":\"\u{1b}[2J\u{202e}<b>\",\"token\":\"hunter2\"}";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(text.as_bytes()).unwrap();
    let body = gzip.finish().unwrap();
    let headers = format!("Content-Encoding: gzip\r\nContent-Length: {}\r\n", body.len());
    let mut wire = proxy.send("POST", &project.shop.http("/order"), &headers, "");
    wire.send(&body);
    let hold = control.next("hold");
    assert_eq!(
        hold["preview"],
        "[compressed with gzip]\n{\"note\":\"\\u{1b}[2J\\u{202e}<b>\",\"token\":\"[masked]\"}"
    );
    let detail = control.call("detail", json!({ "id": hold["id"] })).unwrap();
    assert_eq!((&detail["decoded"], &detail["encoding"]), (&json!(text), &json!("base64")));
    control.answer(&hold, true).unwrap();
    assert_eq!(wire.reply().status, 200);
    assert_eq!(project.shop.requests()[0].body, body);
}

#[test]
fn preview_that_ends_inside_a_character_says_so_and_the_detail_is_whole() {
    let (project, proxy, mut control) = attended(Project::READ_ONLY);
    let body = "本".repeat(100_000);
    let _wire = proxy.send("PUT", &project.shop.http("/order"), "", &body);
    let hold = control.next("hold");
    assert_eq!(
        (&hold["preview"], &hold["preview_truncated"]),
        (&json!("本".repeat(2000)), &json!(true))
    );
    assert!(control.call("detail", json!({ "id": hold["id"] })).unwrap()["body"] == body);
}
