//! Grants: the hosts, writes and account that the user lets an adapter use without asking.

use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_api::browser::scheme;
use hb_api::request::site::Grant;
use hb_api::{Code, Fault, Result, clip};
use hb_control::{Detail, Encoding, Hold, Kind};
use hb_policy::{Policy, PolicyBuilder, PolicyError, Request, Ruling, Target, Tier, Unlisted};
use url::{Position, Url};

use super::format::Adapter;
use crate::home::check_name;
use crate::narrowing::{allow_write, split_place};

/// The sites that a read-only adapter may read without asking, besides its granted hosts.
#[derive(Clone, Copy)]
pub enum Readable<'a> {
    /// For the time in which its page loads.
    AnySite,
    Only(&'a [String]),
}

/// Parses a grant as the user types it, and normalises it.
pub fn parse(adapter: &Adapter, kind: &str, target: &str) -> Result<Grant> {
    let kind = kind.trim().to_lowercase();
    let target = target.trim();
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
    let url = scheme::typed(target, base.as_deref()).ok();
    let url = url.and_then(|url| Target::parse(url.as_str()).ok());
    let url = url.filter(|url| !url.host_header().contains('*')).ok_or_else(|| {
        let target = clip(target, 100);
        invalid(format!("\"{target}\" is neither one host nor a path that starts with /."))
    })?;
    let (site, path) = (url.host_header(), url.path_and_query());
    let method = kind.to_uppercase();
    let grant = match &*method {
        "HOST" if path == "/" => Grant { kind, target: site },
        "HOST" => return Err(invalid("A host is granted whole, so it has no path.")),
        "GET" | "HEAD" => return Err(invalid("Reads are granted for a whole host.")),
        "POST" | "PUT" | "PATCH" | "DELETE" if path.contains("**") => {
            return Err(invalid("`**` is more than one path."));
        }
        "POST" | "PUT" | "PATCH" | "DELETE" => Grant { kind: method, target: site + path },
        _ => return Err(invalid(format!("\"{}\" cannot be granted.", clip(&kind, 20)))),
    };
    add_grant(&mut PolicyBuilder::new(Unlisted::Ask), &grant)
        .map_err(|error| invalid(format!("{}.", error.message())))?;
    Ok(grant)
}

fn invalid(message: impl Into<String>) -> Fault {
    let next = "Write it like `host api.example.com`, `POST /api/search` or `account NAME`.";
    Fault::new(Code::Usage, message, next)
}

/// The grant as arguments of `hb site grant`, quoted for a shell.
pub fn to_arguments(Grant { kind, target }: &Grant) -> String {
    match target.chars().all(|letter| letter.is_alphanumeric() || "-_./:%@+,=".contains(letter)) {
        true => format!("{kind} {target}"),
        false => format!("{kind} '{}'", target.replace('\'', r"'\''")),
    }
}

/// The policy that narrows the run of a read-only adapter.
///
/// It holds every write, even a granted one, because only a hold shows what the body asks for. The run then calls
/// [`cover`] to decide whether a grant answers the hold.
pub fn narrowing(grants: &[Grant], readable: Readable<'_>, project: &Policy) -> PolicyBuilder {
    let mut builder = reading(readable, project);
    for grant in grants.iter().filter(|grant| grant.kind != Grant::ACCOUNT) {
        let _ = builder.list(Tier::ReadOnly, split_place(&grant.target).0);
    }
    builder
}

/// A policy that allows only reads. An invalid site gets no entry, so the user is asked about it.
fn reading(readable: Readable<'_>, project: &Policy) -> PolicyBuilder {
    let (unlisted, sites) = match readable {
        Readable::AnySite => (Unlisted::ReadOnly, &[][..]),
        Readable::Only(sites) => (Unlisted::Ask, sites),
    };
    let mut builder = PolicyBuilder::new(unlisted);
    for site in sites {
        let _ = builder.list(Tier::ReadOnly, site);
    }
    builder.open_addresses_of(project);
    builder
}

fn add_grant(builder: &mut PolicyBuilder, grant: &Grant) -> Result<(), PolicyError> {
    match &*grant.kind {
        Grant::ACCOUNT => Ok(()),
        Grant::HOST => builder.list(Tier::ReadOnly, &grant.target),
        method => allow_write(builder, method, &grant.target),
    }
}

/// Whether `grants` approve `hold`. The policy engine decides, so a grant matches exactly as a rule would.
pub fn cover(
    grants: &[Grant],
    own_sites: &[String],
    project: &Policy,
    hold: &Hold,
    request: &Request,
) -> bool {
    let mut granted = reading(Readable::Only(own_sites), project);
    if grants.iter().any(|grant| add_grant(&mut granted, grant).is_err()) {
        return false;
    }
    match (hold.kind, granted.build().judge(request, SystemTime::now())) {
        (Kind::FirstVisit, Ruling::Proceed(_)) => true,
        (Kind::Write, Ruling::Proceed(cleared)) => {
            !cleared.must_hold()
                && request.is_write()
                && !has_override_or_mutation(hold)
                && !is_held_by_rule(project, request)
        }
        _ => false,
    }
}

/// Whether one of `grants` names this method and URL. Only [`cover`] says whether it approves the request.
pub fn name(grants: &[Grant], method: &str, url: &str) -> bool {
    let mut builder = PolicyBuilder::new(Unlisted::Ask);
    for grant in grants.iter().filter(|grant| grant.kind == method) {
        let _ = add_grant(&mut builder, grant);
    }
    let request = Target::parse(url).and_then(|url| Request::new(method, url, [], false));
    request.is_ok_and(|request| {
        matches!(builder.build().judge(&request, SystemTime::now()), Ruling::Proceed(cleared) if !cleared.must_hold())
    })
}

/// A grant names a method and a path. A method override or a GraphQL mutation does more than the user was shown.
fn has_override_or_mutation(hold: &Hold) -> bool {
    let mut operations = hold.operation.iter().flat_map(|list| list.split(", "));
    !hold.overrides.is_empty()
        || operations.any(|operation| operation.split(' ').next() != Some("query"))
}

fn request_of(hold: &Hold, url: &str, headers: &[(String, String)]) -> Option<Request> {
    let headers = headers.iter().map(|(name, value)| (&**name, value.as_bytes()));
    Request::new(&hold.method, Target::parse(url).ok()?, headers, hold.size > 0).ok()
}

/// The held request with its body, so that the engine can find a method override in it.
/// `None` if the body is compressed in a way that hb cannot decode.
pub fn whole_request(hold: &Hold, detail: &Detail) -> Option<Request> {
    let mut request = request_of(hold, &detail.url, &detail.headers)?;
    match detail.encoding {
        Encoding::Base64 => request.show_body(&BASE64_STANDARD.decode(&detail.body).ok()?),
        _ => request.show_body(detail.body.as_bytes()),
    }
    let declares_compression = |(name, value): &(String, String)| {
        name.eq_ignore_ascii_case("content-encoding")
            && !value.trim().eq_ignore_ascii_case("identity")
    };
    if hold.size > 0 && detail.headers.iter().any(declares_compression) {
        request.show_body(detail.decoded.as_ref()?.as_bytes());
    }
    Some(request)
}

/// The grant that would approve `hold`, if there is one that allows no more than the hold's card shows.
pub fn offer(adapter: &Adapter, project: &Policy, hold: &Hold) -> Option<Grant> {
    let url = Url::parse(&hold.url).ok()?;
    let without_query = &url[..Position::AfterPath];
    let request = request_of(hold, &hold.url, &[])?;
    // In a grant, `*` would be a wildcard. `[` starts a masked part of the path.
    let is_exact = request.is_write()
        && !has_override_or_mutation(hold)
        && !without_query.contains(['*', '[']);
    let grant = match hold.kind {
        Kind::Write | Kind::FirstVisit if is_exact => parse(adapter, &hold.method, without_query),
        Kind::FirstVisit => parse(adapter, Grant::HOST, &url[..Position::BeforePath]),
        _ => return None,
    };
    grant.ok().filter(|grant| cover(std::slice::from_ref(grant), &[], project, hold, &request))
}

/// A grant applies in all projects, so it does not override a project's explicit `hold` rule.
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
    fn grant_is_normalised_and_cannot_be_broad() {
        for (kind, target, expected) in [
            ("Host", " https://API.b.test/ ", "host api.b.test"),
            ("post", "/find", "POST a.test/find"),
            ("PUT", "b.test:8443/*/x", "PUT 'b.test:8443/*/x'"),
            ("POST", "https://b.test/a'$(x)", r"POST 'b.test/a'\''$(x)'"),
        ] {
            assert_eq!(to_arguments(&parse(&adapter(), kind, target).unwrap()), expected);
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
            assert!(parse(&adapter(), kind, target).is_err(), "{kind} {target}");
        }
    }

    #[test]
    fn grant_covers_its_own_request_and_overrides_no_rule() {
        let grants = [parse(&adapter(), "POST", "/find").unwrap()];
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
            let project = Policy::parse(policy.as_bytes()).unwrap();
            let mut hold = Hold::default();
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
        let file: toml::Table =
            narrowing(&[], Readable::AnySite, &project).to_toml().parse().unwrap();
        let opened = file["private"].as_array().unwrap().iter().map(|entry| {
            [&entry["site"], &entry["addresses"][0]].map(|text| text.as_str().unwrap()).join(" ")
        });
        let expected = [
            "localhost:3000 127.0.0.1/32",
            "localhost:3000 ::1/128",
            "10.0.0.7:80 10.0.0.7/32",
            "*.a.test 10.1.0.0/16",
        ];
        assert_eq!(opened.collect::<Vec<_>>(), expected);
    }
}
