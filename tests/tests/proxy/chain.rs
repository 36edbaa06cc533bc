//! The audit log's chain, and the commands that read it.

use std::fs;

use hb_tests::{Project, Running, Scripted, binary, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{CONTROL, Proxy, UNLISTED, attended, run, unattended};

const LOG: &str = "state/audit.jsonl";

fn reads(project: &Project, proxy: &Proxy, count: usize) {
    let mut wire = proxy.wire();
    for n in 0..count {
        assert_eq!(
            wire.request("GET", &project.shop.http(&format!("/items?n{n}=")), "", "")
                .reply()
                .status,
            200
        );
    }
}

pub(crate) fn shown(project: &Project, flags: &str) -> Vec<Value> {
    let done = run(project, &format!("audit show --json {flags}"));
    assert_eq!(done.status, 0, "{done:?}");
    done.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn verify_names_the_line_that_was_edited_removed_moved_or_put_in() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    reads(&project, &proxy, 4);
    let text = fs::read_to_string(project.path(LOG)).unwrap();
    let lines: Vec<_> = text.lines().map(|line| format!("{line}\n")).collect();
    let pick = |order: &[usize]| order.iter().map(|at| lines[*at].as_str()).collect::<String>();
    let verify = |text: &str, flags: &str| {
        project.write("copy", text);
        let done = run(&project, &format!("audit verify copy {flags}"));
        (done.status, done.stdout)
    };
    for (changed, said) in [
        (text.replace("\"start\"", "\"reload\""), "copy:1: broken: its hash"),
        (text.replace("items?n3", "items?n9"), "copy:5: broken: its hash"),
        (pick(&[1, 2, 3, 4]), "copy:1: broken: it has seq 2 where 1"),
        (pick(&[0, 1, 3, 4]), "copy:3: broken: it has seq 4 where 3"),
        (pick(&[0, 1, 2, 4, 3]), "copy:4: broken"),
        (pick(&[0, 1, 1, 2]), "copy:3: broken"),
        (
            pick(&[0]) + "{\"event\":\"request\"}\n" + &pick(&[1]),
            "copy:2: broken: it is not part of the chain",
        ),
        (text.clone() + "{\"version\":1}\n", "copy:6: broken: it is of version 1"),
        ("not a log".into(), "copy:1: broken"),
    ] {
        let (status, stdout) = verify(&changed, "");
        assert!(status == 1 && stdout.starts_with(said), "{said}: {stdout}");
    }
    let intact: Value = serde_json::from_str(&verify(&text, "--json").1).unwrap();
    assert_eq!((&intact["intact"], &intact["lines"]), (&json!(true), &json!(5)));
    assert_eq!(verify(&format!("\u{feff}{}", text.replace('\n', "\r\n")), ""), verify(&text, ""));

    // The chain alone cannot show that its end was cut off.
    let head = format!("--head {}", intact["head"].as_str().unwrap());
    assert_eq!(
        (verify(&pick(&[0, 1]), "").0, verify(&pick(&[0, 1]), &head).0, verify(&text, &head).0),
        (0, 1, 0)
    );
    run(&project, "audit verify nowhere")
        .assert_says(2, &["cannot read the audit log nowhere", "help:"]);
}

#[test]
fn receipt_is_in_the_log_before_the_origin_is_dialled() {
    let project = Project::new("");
    let log = project.path(LOG);
    let origin = Scripted::start(move |_, mut tcp| {
        let so_far = fs::read_to_string(&log).unwrap();
        std::io::Write::write_all(
            &mut tcp,
            format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{so_far}", so_far.len())
                .as_bytes(),
        )
        .unwrap();
    });
    project.set_policy(&origin.policy("read_only"));
    let proxy = Proxy::start(&project, &CONTROL);
    let mut wire = proxy.send("DELETE", &origin.url("/a?b"), "X-One: 1\r\n", "");
    let mut control = project.control();
    let hold = control.next("hold");
    let detail = control.call("detail", json!({ "id": hold["id"] })).unwrap();
    control.call("answer", json!({ "id": hold["id"], "allow": true, "by": "ann\u{1b}" })).unwrap();
    let so_far = wire.reply().body;
    let receipt =
        serde_json::from_str::<Value>(so_far.lines().last().unwrap()).unwrap()["write"].clone();
    let uid = rustix::process::getuid().as_raw();
    assert_eq!(
        receipt["by"],
        json!({ "via": "control", "uid": uid, "pid": std::process::id(), "name": "ann\\u{1b}" })
    );
    assert!(
        receipt["at"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok()
            && receipt["hold"] == hold["id"]
    );
    let key = detail["digest_key"].as_str().unwrap();
    let mut sum = Running::start(project.command("openssl").args(["sha256", "-r", "-hmac", key]));
    sum.write(format!(
        "DELETE {}\nhost: localhost:{}\nx-one: 1\n\n{}",
        origin.url("/a?b"),
        origin.port,
        hold["sha256"].as_str().unwrap()
    ));
    assert_eq!(receipt["digest"], sum.finish().stdout[..64]);
    assert_eq!(receipt["digest"], hold["digest"]);
    assert!(!fs::read_to_string(project.path(LOG)).unwrap().contains(key));
}

#[test]
fn after_a_crash_a_receipt_reads_as_unknown_and_a_torn_line_stops_nothing() {
    let (project, mut proxy, mut control) = attended(Project::READ_ONLY);
    let _wire = proxy.post(&project.shop.https("/stall"), "item=42");
    let hold = control.next("hold");
    control.answer(&hold, true).unwrap();
    eventually("the write", || project.shop.requests().pop());
    proxy.process.signal(Signal::KILL);
    proxy.process.finish();
    let text = fs::read_to_string(project.path(LOG)).unwrap();
    project.write(LOG, &format!("{text}{{\"version\":2,\"seq\":3,\"time\":\"20"));
    assert!(
        run(&project, &format!("audit verify {LOG}")).stdout.contains("audit.jsonl:3 is cut short")
    );

    reads(&project, &Proxy::start(&project, &[]), 1);
    let done = run(&project, &format!("audit verify {LOG}"));
    assert!(done.status == 0 && done.stdout.contains("intact, 5 lines"), "{done:?}");
    let unknown = shown(&project, &format!("{LOG} --outcome unknown"));
    assert_eq!((unknown.len(), &unknown[0]["write"]["hold"]), (1, &hold["id"]));
    // A line outside the chain is ignored.
    let forged = json!({ "version": 2, "event": "outcome", "run": hold["run"], "request": 1, "outcome": "not-sent" });
    project.write("forged", &format!("{text}{forged}\n"));
    assert_eq!(shown(&project, "forged")[0]["outcome"], "unknown");
    assert!(
        run(&project, "audit show --state state")
            .stdout
            .contains("Z  unknown   POST https://shop.test:")
    );
}

#[test]
fn chain_goes_on_through_rotation_restarts_and_a_deleted_file() {
    let project = Project::new(Project::READ_ONLY);
    for _ in 0..2 {
        reads(&project, &Proxy::start(&project, &["--audit-bytes=2000"]), 20);
    }
    let verify = || run(&project, &format!("audit verify {LOG}"));
    assert_eq!((verify().status, shown(&project, LOG).len()), (0, 40));
    assert!(project.path("state/audit.jsonl.000005").exists());
    fs::remove_file(project.path("state/audit.jsonl.000002")).unwrap();
    assert!(verify().stdout.starts_with("state/audit.jsonl.000003:1: broken"));

    let proxy =
        Proxy::start(&project, &["--audit-bytes=2000", "--audit-keep=1", CONTROL[0], CONTROL[1]]);
    reads(&project, &proxy, 20);
    let names = project.path("state").read_dir().unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("audit")).count(), 2);
    assert!(verify().status == 0 && verify().stdout.contains("in files that are not here"));
    Running::start(&mut crate::serve(&project, &[]))
        .finish()
        .assert_says(1, &["another process is writing"]);

    fs::remove_file(project.path(LOG)).unwrap();
    let _wire = proxy.post(&project.shop.http("/order"), "item=42");
    project.control().settle_next(json!({ "allow": true }), "sent");
    assert_eq!((verify().status, shown(&project, &format!("{LOG} --writes")).len()), (1, 1));
}

#[test]
fn log_that_an_editor_has_replaced_is_continued() {
    let (project, proxy) = unattended(Project::READ_ONLY);
    reads(&project, &proxy, 2);
    fs::copy(project.path(LOG), project.path("saved"))
        .and_then(|_| fs::rename(project.path("saved"), project.path(LOG)))
        .unwrap();
    proxy.post(&project.shop.http("/order"), "").reply();
    assert!(run(&project, &format!("audit verify {LOG}")).stdout.contains("intact, 5 lines"));
    fs::remove_file(project.path(LOG)).unwrap();
    eventually("a read in a new file", || {
        reads(&project, &proxy, 1);
        project.path(LOG).exists().then_some(())
    });
    proxy.process.stderr.wait_for_nth("removed or replaced", 2);
}

#[test]
fn show_filters_and_follows_through_rotation() {
    let project = Project::new(Project::READ_ONLY);
    let proxy = Proxy::start(&project, &["--audit-bytes=1024", CONTROL[0], CONTROL[1]]);
    reads(&project, &proxy, 2);
    let following = Running::start(
        project.command(binary("hb-proxy")).args(["audit", "show", "--follow", LOG]),
    );
    following.stdout.wait_for_nth("forwarded", 2);
    proxy.get("http://chatgpt.com/%1b");
    let _wire = proxy.post(&project.shop.http("/order"), "item=42");
    let hold = project.control().settle_next(json!({ "allow": true, "by": "ann" }), "sent");
    reads(&project, &proxy, 30);
    let text = following.stdout.wait_for("/items?n29");
    assert_eq!(text.matches("forwarded").count(), 32);
    assert!(
        text.contains(" as \"ann\")\n")
            && text.contains("refused   GET http://chatgpt.com/%1b  (fixed-block)\n"),
        "{text}"
    );
    for (flags, count) in [
        ("--site ChatGPT.com", 1),
        ("--site test", 33),
        ("--site op.test", 0),
        ("--verdict hold --outcome sent --writes", 1),
        ("--since 1h", 34),
        ("--since 2099-01-01", 0),
        (&format!("--run {}", hold["run"].as_str().unwrap()), 34),
        ("--run other", 0),
    ] {
        assert_eq!(shown(&project, &format!("{LOG} {flags}")).len(), count, "{flags}");
    }
}

#[test]
fn runs_that_start_in_the_same_second_are_shown_in_the_order_of_their_first_lines() {
    let project = Project::new(Project::READ_ONLY);
    for (count, suffix) in [(1, "ffffffff"), (2, "00000000")] {
        let folder = format!("state/runs/20270131-091402-{suffix}");
        fs::create_dir_all(project.path(&folder)).unwrap();
        let log = format!("--audit={folder}/audit.jsonl");
        reads(&project, &Proxy::start(&project, &[&log]), count);
    }
    let numbers: Value =
        shown(&project, "--state state").iter().map(|row| row["request"].clone()).collect();
    assert_eq!(numbers, json!([1, 1, 2]));
}

#[test]
fn suggested_policy_lets_the_reads_pass_and_no_write_or_denied_site() {
    let (project, proxy, mut control) = attended(&format!(
        "rule = [{{ site = 'shop.test', methods = ['PUT', 'DELETE'], action = 'deny' }}]\n{UNLISTED}"
    ));
    let shop = &project.shop;
    let mut wire = proxy.post(&shop.https("/order"), "item=42");
    control.settle_next(json!({ "allow": true, "scope": "run" }), "allowed");
    control.settle_next(json!({ "allow": true }), "sent");
    wire.reply();
    proxy.send("PUT", &shop.https("/order"), "", "").reply().assert_refused(403, "rule");
    let mut denied = proxy.send("GET", "http://ads.test/", "", "");
    control.settle_next(json!({ "allow": false }), "denied");
    denied.reply();
    drop((proxy.send("GET", "http://wanted.test/", "", ""), control.next("hold")));
    control.next("settled");
    drop(proxy);

    let draft = run(&project, &format!("audit suggest {LOG}")).stdout;
    assert!(draft.contains("# path = \"/order\"\n# action = \"allow\""), "{draft}");
    project.write("hb-policy.toml", &draft);
    run(&project, "lint").assert_says(0, &[]);
    let proxy = Proxy::start(&project, &[]);
    assert_eq!(proxy.get(&shop.https("/items")).status, 200);
    proxy.post(&shop.https("/order"), "item=42").reply().assert_refused(403, "no-approver");
    proxy.send("DELETE", &shop.https("/order"), "", "").reply().assert_refused(403, "rule");
    proxy.get("http://ads.test/").assert_refused(403, "blocked-site");
    proxy.get("http://wanted.test/").assert_refused(403, "no-approver");
}
