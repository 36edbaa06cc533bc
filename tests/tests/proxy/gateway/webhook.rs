//! The webhook, as the Standard Webhooks library and a real ntfy receive it.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use hb_tests::{EVENT_TIMEOUT, Project, Running, Scripted, Wire, eventually, python_with, tool};
use serde_json::{Value, json};

use super::{no, path_of, project, start, yes};
use crate::Proxy;

const KEY: &str = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";

const VERIFY: &str = "import json, sys; from standardwebhooks import Webhook
key, headers, body = sys.argv[1:]
print(Webhook(key).verify(body, json.loads(headers))['type'])";

struct Call {
    headers: Value,
    body: String,
    json: Value,
}

/// A receiver that answers with the status that `decide` gives for each call's body.
fn receiver(decide: impl Fn(&Value) -> u16 + Send + Sync + 'static) -> (Scripted, Receiver<Call>) {
    let (send, calls) = channel();
    let server = Scripted::start(move |head, mut tcp| {
        let headers = Value::from_iter(head.lines().filter_map(|line| line.split_once(": ")));
        let mut body = String::new();
        let length = headers["content-length"].as_str().unwrap().parse().unwrap();
        Read::by_ref(&mut tcp).take(length).read_to_string(&mut body).unwrap();
        let json = serde_json::from_str(&body).unwrap();
        let status = decide(&json);
        let _ = send.send(Call { headers, body, json });
        let _ = write!(
            tcp,
            "HTTP/1.1 {status} X\r\nLocation: /other\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
        );
    });
    (server, calls)
}

fn start_with(project: &Project, url: &str, more: &[&str]) -> Proxy {
    project.write("key", &format!("{KEY}\n"));
    project.write("url", &format!("{url}\n"));
    start(project, &[&["--webhook-file=url", "--webhook-key=key"], more].concat())
}

#[test]
fn hold_and_its_end_are_signed_masked_linked_and_tried_again() {
    let statuses = std::sync::Mutex::new(vec![302, 503]);
    let (server, calls) = receiver(move |_| statuses.lock().unwrap().pop().unwrap_or(204));
    let next = || calls.recv_timeout(EVENT_TIMEOUT).unwrap();
    let project = project(Project::READ_ONLY);
    let proxy = start_with(
        &project,
        &server.url("/hook/s3cret"),
        &["--approvals-url=https://hb.test/replica-1/"],
    );
    let url = project.shop.https("/order?token=hunter2hunter2");
    let _write = proxy.send_as("ci", "POST", &url, "item=42&password=hunter2hunter2");
    let tries = [next(), next(), next()];
    let hold = proxy.answer_only(yes());
    let ended = next();

    assert!(tries.iter().all(|call| call.headers["webhook-id"] == tries[0].headers["webhook-id"]));
    assert_ne!(ended.headers["webhook-id"], tries[0].headers["webhook-id"]);
    let verify = |Call { headers, .. }: &Call, body: &str| {
        let mut python = project.command(python_with("standardwebhooks-1.4.2"));
        Running::start(python.args(["-c", VERIFY, KEY, &headers.to_string(), body])).finish().stdout
    };
    let opened = &tries[2];
    assert_eq!(
        [verify(opened, &opened.body), verify(&ended, &ended.body)],
        ["hold.opened\n", "hold.ended\n"]
    );
    assert_eq!(verify(opened, &opened.body.replace("42", "43")), "");

    let data = &opened.json["data"];
    assert_eq!(data["link"], format!("https://hb.test/replica-1/holds{}", path_of(&hold, "")));
    assert_eq!(
        [&data["hold"]["client"], &data["hold"]["preview"]],
        [&hold["client"], &hold["preview"]]
    );
    assert!(
        !opened.body.contains("hunter2") && !opened.body.contains(hold["sha256"].as_str().unwrap())
    );
    assert_eq!([&ended.json["data"]["outcome"], &ended.json["data"]["by"]], ["sent", "ann"]);
    assert!(server.heads().iter().all(|head| head.starts_with("POST /hook/s3cret ")));
    assert!(!proxy.process.stderr.wait_for("is tried again").contains("s3cret"));
}

#[test]
fn receiver_gets_no_credential_that_only_an_approver_is_shown() {
    let (server, calls) = receiver(|_| 204);
    let project = project(Project::READ_ONLY);
    let proxy = start_with(&project, &server.url("/"), &[]);
    let url = project.shop.https("/hooks/Zk3v9QxT7bLm2WpA8cYd?ticket=ST-one");
    for body in [
        "item=42&SAMLResponse=ST-two&next=%2Fr%2FZk3v9QxT7bLm2WpA8cYd",
        r#"{"item": 42, "invite": "ST-two", "next": "Zk3v9QxT7bLm2WpA8cYd"}"#,
    ] {
        let _write = proxy.send_as("ci", "POST", &url, body);
        let shown = proxy.answer_only(no()).to_string();
        let [opened, ended] = [(); 2].map(|()| calls.recv_timeout(EVENT_TIMEOUT).unwrap());
        let hold = &opened.json["data"]["hold"];
        assert_eq!(hold["url"], project.shop.https("/hooks/[masked]?ticket=[masked]"));
        assert_eq!(hold["preview"], "[masked]");
        for secret in ["Zk3v9Q", "ST-one", "ST-two"] {
            assert!(shown.contains(secret), "{shown}");
            for Call { body, .. } in [&opened, &ended] {
                assert!(!body.contains(secret), "{body}");
            }
        }
    }
}

#[test]
fn one_clients_failing_messages_hold_up_no_others_and_a_stop_announces_the_end() {
    let (server, calls) =
        receiver(|call| if call["data"]["hold"]["client"] == "ci" { 503 } else { 200 });
    let project = project(Project::READ_ONLY);
    let proxy = start_with(&project, &server.url("/"), &[]);
    let url = project.shop.http("/order");
    let _stuck =
        (proxy.send_as("ci", "POST", &url, ""), calls.recv_timeout(EVENT_TIMEOUT).unwrap());
    let _other = proxy.send_as("docs", "POST", &url, "");
    let all = std::iter::repeat_with(|| calls.recv_timeout(EVENT_TIMEOUT).unwrap().json);
    let mut of_docs = all.take(10).filter(|call| call["data"]["hold"]["client"] == "docs");
    assert_eq!(of_docs.next().unwrap()["type"], "hold.opened");
    proxy.process.signal(rustix::process::Signal::TERM);
    assert_eq!(of_docs.next().unwrap()["data"]["outcome"], "withdrawn");
}

#[test]
fn ntfy_shows_the_text_which_has_no_markup_or_link_from_the_request() {
    let project = project(
        "default = 'read-only'\n[[private]]\nsite = 'a_b.shop.test:PORT'\naddresses = ['127.0.0.1']",
    );
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut ntfy = project.command(tool("ntfy-2.21.0", "bin/ntfy"));
    let _ntfy = Running::start(ntfy.args(["serve", "--listen-http", &address.to_string()]));
    eventually("ntfy", || Wire::try_connect(address));
    let recipe = "template=yes&message={{.text}}&click={{.data.link}}";
    let proxy = start_with(
        &project,
        &format!("http://{address}/holds?{recipe}"),
        &["--resolve=a_b.shop.test=127.0.0.1"],
    );
    let port = project.shop.plain_port;
    let url = format!("http://a_b.shop.test:{port}/@channel?http://evil.test/");
    let _write = proxy.send_as("ci", "*`!", &url, "<!channel> [x](http://evil.test/)");
    let link = format!("{}/holds{}", proxy.approvals_url(), path_of(&proxy.answer_only(no()), ""));
    let texts = eventually("both messages", || {
        let mut curl = project.command("curl");
        let lines =
            Running::start(curl.args(["-qs", &format!("http://{address}/holds/json?poll=1")]))
                .finish()
                .stdout;
        let messages = lines
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["message"].clone());
        Some(Vec::from_iter(messages)).filter(|messages| messages.len() == 2)
    });
    let what = format!("hb: a --- to a-b[.]shop[.]test:{port} from ci");
    assert_eq!(
        json!(texts),
        json!([
            format!("{what} waits for an answer: {link}"),
            format!("{what} was denied by ann.")
        ])
    );
}
