//! What counts as a write.

use crate::{Case, assert_outcomes, case, policy};

const SITES: &str = "read_only = ['r.test']\nwritable = ['w.test']";

#[test]
fn every_method_but_get_head_and_options_writes() {
    for method in ["GET", "HEAD", "OPTIONS"] {
        assert_outcomes(SITES, &[(&format!("{method} https://r.test/"), "allow")]);
    }
    for method in ["POST", "PUT", "PATCH", "DELETE", "PROPFIND", "QUERY", "get", "GETX"] {
        assert_outcomes(SITES, &[(&format!("{method} https://r.test/"), "hold")]);
    }
}

#[test]
fn a_body_or_an_override_header_makes_a_read_a_write() {
    let policy = policy(SITES);
    for (header, expected) in [
        (("Content-Length", "1"), "hold"),
        (("Content-Length", "0"), "allow"),
        (("Transfer-Encoding", "chunked"), "hold"),
        (("X-HTTP-Method-Override", "DELETE"), "hold"),
        (("x-http-method", " put "), "hold"),
        (("X-Method-Override", "GET, POST"), "hold"),
        (("X_HTTP_Method_Override", "DELETE"), "hold"),
        (("X-HTTP-Method-Override", "get"), "allow"),
    ] {
        let case = Case { headers: &[header], ..case("GET https://r.test/") };
        assert_eq!(case.outcome(&policy), expected, "{header:?}");
    }
}

#[test]
fn a_method_parameter_that_names_a_write_is_one() {
    for query in [
        "_method=DELETE",
        "a=1&_method=post",
        "%5Fmethod=%44ELETE",
        "_METHOD=PUT",
        "a=1;_method=PUT",
        ".method=PUT",
        "_method[]=PUT",
        "_method=GET&_method=PUT",
    ] {
        assert_outcomes(SITES, &[(&format!("GET https://r.test/?{query}"), "hold")]);
    }
    for query in ["_method=GET", "_method=", "payment_method=card", "q=_method%3DPUT"] {
        assert_outcomes(SITES, &[(&format!("GET https://r.test/?{query}"), "allow")]);
    }
}

#[test]
fn an_override_never_makes_a_write_a_read() {
    assert_outcomes(SITES, &[("POST https://r.test/?_method=GET", "hold")]);
}

#[test]
fn trace_is_refused_even_where_writes_pass() {
    assert_outcomes(
        SITES,
        &[
            ("TRACE https://w.test/", "rule"),
            ("trace https://w.test/", "rule"),
            ("TRACE https://unlisted.test/", "rule"),
            ("POST https://w.test/?_method=trace", "rule"),
        ],
    );
}

#[test]
fn request_that_claims_a_crowd_of_methods_is_malformed() {
    assert_outcomes(SITES, &[("GET https://w.test/?_method=A,B,C,D,E", "malformed")]);
}
