//! What a read-only adapter may reach, as a policy for `--within`.

use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_browser::{Code, Fault, Result, clip, typed_url};
use hb_control::{Detail, Encoding, Hold, Kind};
use hb_policy::{Policy, Request, Ruling, Target};
use hb_records::Grant;

use super::format::Adapter;
use crate::home::check_name;
use crate::narrowing::Narrowing;

/// Reads a grant as the person types it, and gives it in its one spelling.
pub(crate) fn typed(adapter: &Adapter, kind: &str, target: &str) -> Result<Grant> {
    let (kind, target) = (kind.trim().to_lowercase(), target.trim());
    let wrong = |why: String| {
        let next = "Write it like `host api.example.com`, `POST /api/search` or `account NAME`.";
        Fault::new(Code::Usage, why, next)
    };
    if kind == Grant::ACCOUNT {
        return check_name(target, "an account").map(|()| Grant { kind, target: target.into() });
    }
    if !adapter.is_read_only {
        let message = format!(
            "{} is not read-only, so the policy alone says what it may reach.",
            adapter.name
        );
        return Err(Fault::new(Code::Usage, message, "Put a site or a rule in hb-policy.toml."));
    }
    let base = adapter.start.as_ref().filter(|_| target.starts_with('/')).map(Target::to_string);
    let url =
        typed_url(target, base.as_deref()).ok().and_then(|it| Target::parse(it.as_str()).ok());
    let url = url.filter(|it| !it.host_header().contains('*'));
    let url = url.ok_or_else(|| {
        wrong(format!(
            "\"{}\" is neither one host nor a path that starts with /.",
            clip(target, 100)
        ))
    })?;
    let (site, path, method) = (url.host_header(), url.path_and_query(), kind.to_uppercase());
    let grant = match &*method {
        "HOST" if path == "/" => Grant { kind, target: site },
        "GET" | "HEAD" => return Err(wrong("Reads are granted for a whole host.".into())),
        "HOST" => return Err(wrong("A host is granted whole, so it has no path.".into())),
        "POST" | "PUT" | "PATCH" | "DELETE" if !path.contains("**") => {
            Grant { kind: method, target: site + path }
        }
        "POST" | "PUT" | "PATCH" | "DELETE" => {
            return Err(wrong("`**` is more than one path.".into()));
        }
        _ => return Err(wrong(format!("\"{}\" is nothing that can be granted.", clip(&kind, 20)))),
    };
    match Policy::parse(
        narrowing(std::slice::from_ref(&grant), Some(&[])).text(&Policy::default()).as_bytes(),
    ) {
        Ok(_) => Ok(grant),
        Err(error) => {
            Err(wrong(format!("{}.", error.to_string().lines().next().unwrap_or_default())))
        }
    }
}

/// The grant as the words of `hb site grant`, safe for a shell.
pub(crate) fn words(Grant { kind, target }: &Grant) -> String {
    match target.chars().all(|it| it.is_alphanumeric() || "-_./:%@+,=".contains(it)) {
        true => format!("{kind} {target}"),
        false => format!("{kind} '{}'", target.replace('\'', r"'\''")),
    }
}

/// With `own` sites, only they and the granted hosts may be read unasked. With none, any site may, as while the page loads.
///
/// Every write is held under it, a granted one too: only a hold shows what its body asks for. [`cover`] then answers.
pub(crate) fn within(grants: &[Grant], own: Option<&[String]>, project: &Policy) -> String {
    let mut narrowing = narrowing(grants, own);
    let writes = std::mem::take(&mut narrowing.writes);
    narrowing.sites.extend(writes.iter().filter_map(|(_, place)| place.split('/').next()));
    narrowing.text(project)
}

fn narrowing<'a>(grants: &'a [Grant], own: Option<&'a [String]>) -> Narrowing<'a> {
    let (hosts, writes): (Vec<_>, _) =
        grants.iter().filter(|it| it.kind != Grant::ACCOUNT).partition(|it| it.kind == Grant::HOST);
    let sites = own.unwrap_or_default().iter().chain(hosts.iter().map(|it| &it.target));
    let writes = writes.iter().map(|it| (&*it.kind, &*it.target)).collect();
    Narrowing {
        reads_any: own.is_none(),
        sites: sites.map(String::as_str).collect(),
        writes,
        ..Narrowing::default()
    }
}

/// Whether the person has answered `hold` beforehand. It is judged by the same engine as a rule is.
pub(crate) fn cover(
    grants: &[Grant],
    own: &[String],
    project: &Policy,
    hold: &Hold,
    request: &Request,
) -> bool {
    let Ok(granted) = Policy::parse(narrowing(grants, Some(own)).text(project).as_bytes()) else {
        return false;
    };
    match (hold.kind, granted.judge(request, SystemTime::now())) {
        (Kind::FirstVisit, Ruling::Proceed(_)) => true,
        (Kind::Write, Ruling::Proceed(cleared)) => {
            !cleared.must_hold()
                && request.is_write()
                && is_what_it_seems(hold)
                && !is_held_by_rule(project, request)
        }
        _ => false,
    }
}

/// A grant names a method and a path. Another method or a GraphQL mutation is more than the person was shown.
fn is_what_it_seems(hold: &Hold) -> bool {
    let mut operations = hold.operation.iter().flat_map(|all| all.split(", "));
    hold.overrides.is_empty()
        && operations.all(|operation| operation.split(' ').next() == Some("query"))
}

/// The request of a hold. Without its `headers`, it is only as good as what a card shows.
pub(crate) fn request_of(hold: &Hold, url: &str, headers: &[(String, String)]) -> Option<Request> {
    let headers = headers.iter().map(|(name, value)| (&**name, value.as_bytes()));
    Request::new(&hold.method, Target::parse(url).ok()?, headers, hold.size > 0).ok()
}

/// The same with its body read, so that the engine holds one which may hide a claim. `None` if hb cannot unpack that.
pub(crate) fn whole_request(hold: &Hold, detail: &Detail) -> Option<Request> {
    let mut request = request_of(hold, &detail.url, &detail.headers)?;
    match detail.encoding {
        Encoding::Base64 => request.show_body(&BASE64_STANDARD.decode(&detail.body).ok()?),
        _ => request.show_body(detail.body.as_bytes()),
    }
    let is_packed = |(name, value): &(String, String)| {
        name.eq_ignore_ascii_case("content-encoding")
            && !value.trim().eq_ignore_ascii_case("identity")
    };
    if hold.size > 0 && detail.headers.iter().any(is_packed) {
        request.show_body(detail.decoded.as_ref()?.as_bytes());
    }
    Some(request)
}

/// The one grant that would answer `hold`, and says no more than its card does.
pub(crate) fn offer(adapter: &Adapter, project: &Policy, hold: &Hold) -> Option<Grant> {
    let url = hold.url.split('?').next()?;
    let request = request_of(hold, &hold.url, &[])?;
    let is_exact = request.is_write() && is_what_it_seems(hold) && !url.contains(['*', '[']);
    let grant = match hold.kind {
        Kind::Write | Kind::FirstVisit if is_exact => typed(adapter, &hold.method, url),
        Kind::FirstVisit => typed(
            adapter,
            Grant::HOST,
            url.split_inclusive('/').take(3).collect::<String>().as_str(),
        ),
        _ => return None,
    };
    grant.ok().filter(|grant| cover(std::slice::from_ref(grant), &[], project, hold, &request))
}

/// A grant is for all projects, so it does not lift what one of them holds in so many words.
fn is_held_by_rule(project: &Policy, request: &Request) -> bool {
    let cleared = match project.judge(request, SystemTime::now()) {
        Ruling::Proceed(cleared) => cleared,
        Ruling::Ask(question) => question.agreed(),
        Ruling::Deny(_) => return true,
    };
    cleared.must_hold() && cleared.basis().is_some_and(hb_policy::Basis::is_rule)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter() -> Adapter {
        let file = r#"/* @meta {"domain": "a.test", "readOnly": true} */ async function(a) {}"#;
        Adapter::parse(file.as_bytes(), "a").unwrap()
    }

    #[test]
    fn grant_has_one_spelling_and_no_breadth() {
        for (kind, target, expected) in [
            ("Host", " https://API.b.test/ ", "host api.b.test"),
            ("post", "/find", "POST a.test/find"),
            ("PUT", "b.test:8443/*/x", "PUT 'b.test:8443/*/x'"),
            ("POST", "https://b.test/a'$(x)", r"POST 'b.test/a'\''$(x)'"),
        ] {
            assert_eq!(words(&typed(&adapter(), kind, target).unwrap()), expected);
        }
        for (kind, target) in [
            ("host", "*.b.test"),
            ("host", "b.test/x"),
            ("POST", "/**"),
            ("POST", "/find?q=1"),
            ("POST", "/a;b"),
            ("WEBSOCKET", "/socket"),
            ("account", "../x"),
        ] {
            assert!(typed(&adapter(), kind, target).is_err(), "{kind} {target}");
        }
    }

    #[test]
    fn grant_covers_its_own_request_and_lifts_no_rule() {
        let grants = [typed(&adapter(), "POST", "/find").unwrap()];
        let rule = "[[rule]]\nsite = 'a.test'\npath = '/find'\naction = 'hold'";
        let other = [("x-http-method-override".to_owned(), "DELETE".to_owned())];
        for (method, url, headers, policy, expected) in [
            ("POST", "https://a.test/find?q=1", &[][..], "", true),
            ("POST", "https://a.test/find", &other, "", false),
            ("POST", "https://a.test/find?_method=DELETE", &[], "", false),
            ("POST", "https://a.test/find/x", &[], "", false),
            ("POST", "https://www.a.test/find", &[], "", false),
            ("PUT", "https://a.test/find", &[], "", false),
            ("POST", "https://a.test/find", &[], rule, false),
        ] {
            let (mut hold, project) = (Hold::default(), Policy::parse(policy.as_bytes()).unwrap());
            hold.method = method.into();
            let request = request_of(&hold, url, headers).unwrap();
            assert_eq!(cover(&grants, &[], &project, &hold, &request), expected, "{method} {url}");
        }
    }

    #[test]
    fn narrowing_keeps_open_what_the_project_has_opened() {
        let text = "read_only = ['localhost:3000', '10.0.0.7:80', '169.254.0.1:80', 'a.test']
            private = [{ site = '*.a.test', addresses = ['10.1.0.0/16'] }]";
        let project = Policy::parse(text.as_bytes()).unwrap();
        let narrowing = Policy::parse(within(&[], None, &project).as_bytes()).unwrap();
        let opened =
            narrowing.openings().into_iter().map(|(site, range)| format!("{site} {range}"));
        let expected = [
            "localhost:3000 127.0.0.1/32",
            "localhost:3000 ::1/128",
            "10.0.0.7:80 10.0.0.7/32",
            "*.a.test 10.1.0.0/16",
        ];
        assert_eq!(opened.collect::<Vec<_>>(), expected);
    }
}
