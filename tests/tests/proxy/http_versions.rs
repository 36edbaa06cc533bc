//! HTTP/1.1 and HTTP/2 on both legs: in each pairing, all is as it would be with no proxy.

use hb_tests::{Control, Project, Running, Shop};
use hyper::Version;
use serde_json::json;

use crate::{CONTROL, OPAQUE, Proxy, WRITABLE};

struct Pairing {
    project: Project,
    proxy: Proxy,
    client: &'static str,
}

fn each(policy: &str, test: impl Fn(&Pairing, &Shop, Control)) {
    for client in ["--http1.1", "--http2"] {
        for origin in [Version::HTTP_11, Version::HTTP_2] {
            println!("{client} to {origin:?}");
            let project = if origin == Version::HTTP_2 {
                Project::with_shop(policy, Shop::with_http2())
            } else {
                Project::new(policy)
            };
            let pairing = Pairing { proxy: Proxy::start(&project, &CONTROL), project, client };
            test(&pairing, &pairing.project.shop, pairing.project.control());
            let requests = pairing.project.shop.requests();
            assert!(!requests.is_empty() && requests.iter().all(|got| got.version == origin));
        }
    }
}

impl Pairing {
    fn start(&self, path: &str, flags: &[&str]) -> Running {
        let url = self.project.shop.https(path);
        self.proxy.curl(
            &self.project,
            &[&[self.client, "--suppress-connect-headers", &url], flags].concat(),
        )
    }

    /// The head, the body and the trailers.
    fn fetch(&self, path: &str, flags: &[&str]) -> String {
        let done = self.start(path, &[&["-D", "-"], flags].concat()).finish();
        assert_eq!(done.status, 0, "{done:?}");
        let version = if self.client == "--http2" { "HTTP/2 " } else { "HTTP/1.1 " };
        done.stdout.strip_prefix(version).unwrap_or_else(|| panic!("{done:?}")).into()
    }
}

#[test]
fn lengths_ranges_head_204_304_and_cookies_are_kept() {
    each(Project::READ_ONLY, |pairing, shop, _| {
        let has = |path: &str, flags: &[&str], wanted: &[&str]| {
            let reply = pairing.fetch(path, flags);
            assert!(wanted.iter().all(|text| reply.contains(text)), "{reply}");
            assert!(!reply.contains("transfer-encoding"), "{reply}");
        };
        has("/bytes?100000", &[], &["content-length: 100000\r\n", &"x".repeat(100_000)]);
        has("/items", &["--head"], &["content-length: 23\r\n"]);
        has(
            "/range",
            &["--range", "2-4"],
            &["206", "content-range: bytes 2-4/10", "\r\nbytes=2-4"],
        );
        has("/status?204", &[], &["204"]);
        has("/status?304", &[], &["304", "etag: \"1\""]);
        has("/spoof", &[], &["set-cookie: a=1\r\nset-cookie: b=2\r\n"]);
        assert_eq!(shop.connections(), 1);
    });
}

#[test]
fn trailers_of_a_reply_arrive_but_for_hbs_own() {
    each(Project::READ_ONLY, |pairing, shop, _| {
        let mut replies = vec![pairing.fetch("/trailers", &["-H", "TE: trailers"])];
        // Over HTTP/1.1 the shop itself sends none that were not both asked for and announced.
        if shop.requests()[0].version == Version::HTTP_2 {
            replies.extend(
                ["/trailers", "/trailers?unannounced"].map(|path| pairing.fetch(path, &[])),
            );
        }
        for reply in replies {
            assert!(reply.contains("body") && reply.contains("x-sum: 7\r\n"), "{reply}");
            assert!(!reply.contains("denied"), "{reply}");
        }
    });
}

#[test]
fn trailers_of_a_request_arrive_but_for_those_that_were_not_judged() {
    each(WRITABLE, |pairing, shop, _| {
        let announced = "x-sum, x-http-method-override";
        if pairing.client == "--http2" {
            let mut stream =
                pairing.proxy.http2(shop).open("PUT", "/order", &[("trailer", announced)], false);
            stream.body.send_data("body".into(), false).unwrap();
            let trailers = [("x-sum", "7"), ("x-http-method-override", "DELETE")];
            let trailers =
                trailers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            stream.body.send_trailers(trailers.into_iter().collect()).unwrap();
            assert_eq!(stream.reply().status, 200);
        } else {
            let headers = format!("Transfer-Encoding: chunked\r\nTrailer: {announced}\r\n");
            let mut wire = pairing.proxy.send("PUT", &shop.https("/order"), &headers, "");
            wire.send("4\r\nbody\r\n0\r\nx-sum: 7\r\nx-http-method-override: DELETE\r\n\r\n");
            assert_eq!(wire.reply().status, 200);
        }
        assert_eq!(shop.log(), ["PUT /order body"]);
        assert_eq!(format!("{:?}", shop.requests()[0].trailers), r#"{"x-sum": "7"}"#);
    });
}

#[test]
fn large_upload_arrives_whole_whether_it_streams_or_is_held() {
    let body: String = (0..400_000).map(|number| format!("{number},")).collect();
    let content_type = format!("Content-Type: {OPAQUE}");
    for policy in [WRITABLE, Project::READ_ONLY] {
        each(policy, |pairing, shop, mut control| {
            pairing.project.write("body", &body);
            let mut curl = pairing.start(
                "/order",
                &[
                    "-T",
                    "body",
                    "-H",
                    &content_type,
                    "-H",
                    "Expect: 100-continue",
                    "--expect100-timeout",
                    "0.2",
                ],
            );
            if policy != WRITABLE {
                assert_eq!(
                    control.settle_next(json!({ "allow": true }), "sent")["size"],
                    body.len()
                );
            }
            assert_eq!(curl.finish().stdout, "order placed\n");
            let got = &shop.requests()[0];
            assert!(got.body == body.as_bytes());
            assert_eq!(got.headers["content-length"], body.len().to_string());
        });
    }
}

#[test]
fn events_stream_unbuffered_and_a_cut_is_an_error() {
    each(Project::READ_ONLY, |pairing, shop, _| {
        for (path, works) in [("/slow", true), ("/cut", false)] {
            let mut curl = pairing.start(path, &["--no-buffer"]);
            assert_eq!(curl.stdout.wait_for("first\n"), "first\n");
            shop.release();
            let done = curl.finish();
            assert_eq!(
                (done.status == 0, done.stdout.contains("second")),
                (works, works),
                "{done:?}"
            );
        }
    });
}

#[test]
fn approved_write_whose_origin_dies_is_unknown_and_sent_once() {
    each(Project::READ_ONLY, |pairing, shop, mut control| {
        pairing.fetch("/items", &[]);
        let mut curl = pairing.start("/die", &["-d", "item=42"]);
        control.settle_next(json!({ "allow": true }), "unknown");
        assert!(curl.finish().stdout.contains("outcome-unknown"));
        assert_eq!(shop.log(), ["GET /items", "POST /die item=42"]);
    });
}
