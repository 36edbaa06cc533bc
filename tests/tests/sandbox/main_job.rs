//! Real curl in a sandbox: reads pass, writes are held, private addresses are closed, and errors
//! fail closed.

use hb_tests::{Dns, Project, Pty, Running, binary};
use serde_json::{Value, json};

use crate::backend::{Backend, CONTROL, concurrently, run_folder};

crate::cases![
    read_passes_and_is_recorded,
    approval_at_the_terminal_sends_the_write_once,
    denial_at_the_terminal_sends_nothing,
    output_waits_and_keys_stay_out_while_a_prompt_is_up,
    closed_address_is_never_dialled,
    approval_releases_one_write_and_an_unknown_outcome_is_not_retried,
    write_of_a_workload_that_has_ended_is_withdrawn,
    write_that_the_end_of_the_run_cuts_off_is_reported,
    missing_approver_expired_hold_and_failing_log_send_nothing,
    listed_localhost_port_reaches_the_host_under_the_policy,
    many_connections_and_a_large_download_pass_whole,
    run_behind_a_gateway_needs_no_dns_and_is_held_there where Backend::is_bubblewrap,
];

fn order_at_terminal(backend: Backend, project: &Project, answer: &str) -> String {
    let url = project.shop.https("/order");
    let mut pty =
        Pty::start(&backend.command(project, &[], &["curl", "-i", "-d", "item=42", &url]));
    let prompt = pty.screen.wait_for("[y/n] ");
    for shown in [&format!("POST {url}"), "7 bytes", "| item=42"] {
        assert!(prompt.contains(shown), "no {shown:?} in {prompt}");
    }
    assert_eq!(project.shop.connections(), 0);
    pty.answer(1, answer);
    let (status, screen) = pty.finish();
    assert_eq!(status, 0, "{screen}");
    screen
}

fn read_passes_and_is_recorded(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let (https, http) = (project.shop.https("/items"), project.shop.http("/items"));
    let done = backend.run(&project, &[], &format!("curl -sS {https} {http}"));
    assert_eq!((done.status, done.stderr.as_str()), (0, ""));
    assert_eq!(done.stdout, "42: a teapot, in stock\n".repeat(2));
    let lines = project.audit(run_folder(&project).join("audit.jsonl"));
    assert_eq!(lines.iter().map(|line| &line["url"]).collect::<Vec<_>>(), [&https, &http]);
}

fn approval_at_the_terminal_sends_the_write_once(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    assert!(order_at_terminal(backend, &project, "y").contains("order placed"));
    assert_eq!(project.shop.log(), ["POST /order item=42"]);
}

fn denial_at_the_terminal_sends_nothing(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let screen = order_at_terminal(backend, &project, "n");
    for said in ["HTTP/2 403", "hb-reason: denied", "The user denied the POST"] {
        assert!(screen.contains(said), "no {said:?} in {screen}");
    }
    assert_eq!(project.shop.connections(), 0);
}

fn run_behind_a_gateway_needs_no_dns_and_is_held_there(backend: Backend) {
    let team = Project::new(Project::READ_ONLY);
    team.write("logins", "ci:0123456789abcdef\n");
    let mut serve = team.command(binary("hb-proxy"));
    serve.args(["serve", "--listen=127.0.0.1:0", "--client-auth=logins"]);
    let gateway = Running::start(serve.args(Project::FLAGS).args(CONTROL));
    let ready: Value = serde_json::from_str(&gateway.stdout.wait_for("\n")).unwrap();
    let mut control = team.control();

    let project = Project::new(&format!(
        "writable = ['shop.test:{}']\n[parent]\nurl = {}\nconnect = 'name'\nuser = 'ci'\npassword_file = 'password'",
        team.shop.tls_port, ready["listen"]
    ));
    project.write("password", "0123456789abcdef");
    project.write("ca.pem", &std::fs::read_to_string(ready["ca"].as_str().unwrap()).unwrap());
    let dns = Dns::start(|_, _| None);
    let mut run = backend.supervisor(&project, &[]);
    run.args(["--policy=hb-policy.toml", "--state=state", "--upstream-ca=ca.pem"]);
    let (read, write) = (team.shop.https("/items"), team.shop.https("/order"));
    let script = format!("curl -sS {read} && curl -sS -d item=42 {write}");
    let mut run =
        Running::start(run.arg(format!("--dns={}", dns.address)).args(["--", "sh", "-c", &script]));

    let hold = control.next("hold");
    assert_eq!([&hold["client"], &hold["url"]], ["ci", &write]);
    assert_eq!(team.shop.log(), ["GET /items"]);
    control.answer(&hold, true).unwrap();
    run.finish().assert_prints("order placed");
    assert_eq!(team.shop.log(), ["GET /items", "POST /order item=42"]);
}

fn output_waits_and_keys_stay_out_while_a_prompt_is_up(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let shop = &project.shop;
    let script = format!(
        "curl -sS -o /dev/null -d item=42 {} &
         curl -sS -o /dev/null {}
         echo chatter; echo chatter >&2; curl -sS -o /dev/null {}
         read -r line; echo \"got $line\"; wait",
        shop.https("/order"),
        shop.https("/slow"),
        shop.https("/items"),
    );
    let mut pty = Pty::start(&backend.command(&project, &[], &["sh", "-c", &script]));
    pty.screen.wait_for("[y/n] ");
    shop.release();
    hb_tests::eventually("the workload to have spoken", || {
        shop.log().contains(&"GET /items".into()).then_some(())
    });
    pty.answer(1, "secret");
    pty.answer(2, "n");
    let screen = pty.screen.wait_for_nth("chatter", 2);
    assert!(screen.find("Denied").unwrap() < screen.find("chatter").unwrap(), "{screen}");
    pty.type_keys("mine\r");
    assert!(pty.finish().1.contains("got mine"));
}

fn closed_address_is_never_dialled(backend: Backend) {
    let project = Project::new("default = 'read-only'");
    let dns = Dns::start(|_, v6| Some(if v6 { vec![] } else { vec!["127.0.0.1"] }));
    let hosts = [
        "intranet.test",
        "INTRANET.TEST.",
        "by-dns.test",
        "localhost",
        "127.0.0.1",
        "0x7f.1",
        "[::ffff:127.0.0.1]",
    ];
    let urls = hosts.map(|host| format!("'https://{host}:{}/'", project.shop.tls_port)).join(" ");
    let script = format!("curl -sS --globoff --insecure --noproxy '' {urls}");
    let done = backend.run(&project, &["--dns", &dns.address.to_string()], &script);
    assert_eq!(
        done.stdout.matches(r#""reason":"private-address""#).count(),
        hosts.len(),
        "{done:?}"
    );
    done.assert_says(0, &["private-address", "[[private]]"]);
    assert_eq!(project.shop.connections(), 0);
}

fn approval_releases_one_write_and_an_unknown_outcome_is_not_retried(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let script =
        format!("curl -sS --retry 1 --retry-delay 1 -d item=42 {}", project.shop.https("/die"));
    let mut run = backend.start(&project, &CONTROL, &script);
    let mut control = project.control();
    let first = control.settle_next(json!({ "allow": true }), "unknown");
    assert_eq!(control.settle_next(json!({ "allow": false }), "denied")["repeat_of"], first["id"]);
    let done = run.finish();
    assert!(
        done.stdout.contains("outcome-unknown") && done.stderr.contains("may have taken effect"),
        "{done:?}"
    );
    assert_eq!(project.shop.log(), ["POST /die item=42"]);
}

fn write_of_a_workload_that_has_ended_is_withdrawn(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let script = format!(
        "curl -sS -d item=42 {} & read -r line; kill $!; read -r line; exit 0",
        project.shop.https("/order")
    );
    let mut run = backend.start(&project, &CONTROL, &script);
    let mut control = project.control();
    let hold = control.next("hold");
    run.write("now\n");
    control.expect_settled(&hold, "withdrawn");
    assert!(control.answer(&hold, true).is_err());
    assert_eq!((run.finish().status, project.shop.connections()), (0, 0));
}

fn write_that_the_end_of_the_run_cuts_off_is_reported(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let script = format!("curl -s -d item=42 {} & cat", project.shop.https("/stall"));
    let mut run = backend.start(&project, &CONTROL, &script);
    let mut control = project.control();
    let hold = control.next("hold");
    control.answer(&hold, true).unwrap();
    hb_tests::eventually("the write", || {
        (project.shop.log() == ["POST /stall item=42"]).then_some(())
    });
    run.finish().assert_says(0, &["/stall was cut off", "may have taken effect"]);
    control.expect_settled(&hold, "unknown");
}

fn missing_approver_expired_hold_and_failing_log_send_nothing(backend: Backend) {
    let project = Project::new(&format!("{}[limits]\nhold_seconds = 1", Project::READ_ONLY));
    let write = format!("curl -sS -d item=42 {}", project.shop.https("/order"));
    let read = format!("curl -sS {}", project.shop.https("/items"));
    let cases = [
        (&[][..], &write, "no-approver"),
        (&CONTROL, &write, "hold-expired"),
        (&["--audit", "/dev/full"], &read, "overloaded"),
    ];
    concurrently(cases, |(flags, script, reason)| {
        let done = backend.run(&project, flags, script);
        assert!(done.stdout.contains(reason) && done.stderr.contains(reason), "{done:?}");
    });
    assert_eq!(project.shop.connections(), 0);
}

fn listed_localhost_port_reaches_the_host_under_the_policy(backend: Backend) {
    let project = Project::new("read_only = ['localhost:PORT']");
    let url = format!("http://localhost:{}", project.shop.plain_port);
    let done = backend.run(
        &project,
        &[],
        &format!("curl -sS {url}/items; curl -sS -d item=42 {url}/order"),
    );
    assert!(done.stdout.contains("a teapot") && done.stdout.contains("no-approver"), "{done:?}");
    assert_eq!(project.shop.log(), ["GET /items"]);
}

fn many_connections_and_a_large_download_pass_whole(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let (many, large) =
        (project.shop.http("/items?[1-600]"), project.shop.https("/bytes?20000000"));
    let script = format!(
        "curl -s {large} | head -c 10 | wc -c
         curl -s -Z --parallel-immediate --parallel-max 300 -H 'Connection: close' '{many}' | wc -l
         curl -sS {large} | wc -c"
    );
    assert_eq!(backend.run(&project, &[], &script).stdout, "10\n600\n20000000\n");
}
