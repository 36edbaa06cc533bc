//! Laws over raw input: a policy file, a request's text, an address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use hb_policy::{Machine, Policy, Probe, Request, Target, Verdict, inert};

use super::{enforce, load, now, on_the_wire};
use crate::address::{Class, LISTS, class};
use crate::servers::{readings, segments, some_reading_fits};

/// A file is refused with an inert message, or reads the same however it is saved. And whatever it
/// says, the built-in blocks and the metadata address stay shut.
pub fn policy_file(bytes: &[u8]) {
    let policy = match Policy::parse(bytes) {
        Ok(policy) => policy,
        Err(error) => {
            let shown = error.to_string();
            assert!(shown.contains("\n  help: ") && shown.lines().count() <= 4, "{shown}");
            return assert_inert(&shown);
        }
    };
    let findings = policy.lint(now());
    findings
        .iter()
        .for_each(|finding| assert_inert(&format!("{}{}", finding.message, finding.help)));
    let mut metadata = Probe::new("GET", "https://example.com/");
    metadata.addresses.push([169, 254, 169, 254].into());
    for probe in [
        Probe::new("GET", "https://www.paypal.com/"),
        Probe::new("GET", "http://169.254.169.254/"),
        metadata,
    ] {
        assert_eq!(policy.explain(&probe, &Machine::default(), now()).verdict, Verdict::Deny);
    }
    let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains(['\r', '\0'])) else {
        return;
    };
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for saved in [windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()]
    {
        let again = Policy::parse(&saved).unwrap();
        assert_eq!((again.lint(now()), again.limits()), (findings.clone(), policy.limits()));
        assert_eq!(decisions(&again), decisions(&policy));
    }
}

fn decisions(policy: &Policy) -> Vec<String> {
    let urls = [
        "https://example.com/",
        "https://git.example.org/a/b/git-upload-pack",
        "http://localhost:3000/",
    ];
    let explain = |url| policy.explain(&Probe::new("POST", url), &Machine::default(), now());
    urls.map(explain)
        .iter()
        .map(|explained| format!("{} {}", explained.outcome(), explained.cause))
        .collect()
}

/// Tries `text` as a URL, as a path, and as GraphQL.
pub fn request_text(text: &str) {
    as_url(text);
    as_path(&format!("/{text}"));
    as_graphql(text);
}

/// A URL has one canonical form, names the host that a browser would, and obeys a block of it.
fn as_url(url: &str) {
    let target = match Target::parse(url) {
        Ok(target) => target,
        Err(denial) => return assert_inert(&denial.to_string()),
    };
    assert_eq!(Target::parse(&target.to_string()).unwrap(), target);
    let host = target.host().to_string();
    let browsers = url::Url::parse(url).unwrap();
    assert_eq!(browsers.host_str().unwrap().trim_end_matches('.'), host);
    assert_eq!(browsers.port_or_known_default(), Some(target.authority().port()));
    if Request::new("GET", target, [], false).is_err() {
        // Its query is malformed, and that reason comes before a block.
        return;
    }
    let policy = load(&format!("default = 'read-only'\nblocked = ['{}']", host.to_uppercase()));
    let dotted = if host.starts_with('[') { url.into() } else { format!("https://{host}./") };
    for url in [url, &dotted] {
        let reason =
            policy.explain(&Probe::new("GET", url), &Machine::default(), now()).reason.unwrap();
        assert!(matches!(reason.code(), "blocked-site" | "fixed-block"), "{url}");
    }
}

static RULES: LazyLock<Policy> = LazyLock::new(|| {
    load(
        "read_only = ['a.test']
        rule = [
          { site = 'a.test', path = '/admin/**', action = 'deny' },
          { site = 'a.test', path = '/*/secret', action = 'deny' },
          { site = 'a.test', path = '/api/*/search', action = 'allow' },
          { site = 'a.test', path = '/graphql', graphql = 'query' },
        ]",
    )
});

/// No server reads a path as a denied one unless it is denied, or an allowed one as any other.
fn as_path(path: &str) {
    let Some(target) = on_the_wire("a.test", path).filter(|_| path.len() < 200) else { return };
    let Ok(request) = Request::new("PUT", target, [], true) else { return };
    let outcome = enforce(&RULES, &request, &[]).0;
    let path = path.split('?').next().unwrap();
    if some_reading_fits("/admin/**", path) || some_reading_fits("/*/secret", path) {
        assert_eq!(outcome, "rule", "{path:?}");
    }
    if outcome == "allow" {
        for reading in readings(path) {
            assert!(
                matches!(segments(&reading)[..], ["api", one, "search"] if !one.is_empty()),
                "{path:?} as {reading:?}"
            );
        }
    }
}

/// Whatever stands beside a mutation, the request does not pass.
fn as_graphql(text: &str) {
    let verdict = |probe: &Probe| RULES.explain(probe, &Machine::default(), now()).verdict;
    // Right after `query`, the word would be an operation's name, so a selection stands between.
    for document in
        [format!("{text}\n{{ me }} mutation {{ buy }}"), format!("mutation {{ buy }}\n{text}")]
    {
        let mut post = Probe::new("POST", "https://a.test/graphql");
        post.headers.push(("Content-Type".into(), "application/json".into()));
        post.body = Some(serde_json::json!({ "query": document }).to_string().into());
        let url =
            url::Url::parse_with_params("https://a.test/other", [("query", &document)]).unwrap();
        assert_ne!(verdict(&post), Verdict::Allow, "{document:?}");
        assert_ne!(verdict(&Probe::new("GET", url.as_str())), Verdict::Allow, "{document:?}");
    }
}

/// The engine classes an address as the model does, also near each range's edge and inside IPv6.
pub fn address((bits, near, shift): (u128, u8, u8)) {
    let nets = LISTS.concat();
    let net = nets[usize::from(near) % nets.len()];
    let offset = bits >> (shift % 128);
    let beside = match net.network() {
        IpAddr::V4(start) => {
            Ipv4Addr::from(start.to_bits().wrapping_add(offset as u32).wrapping_sub(1)).into()
        }
        IpAddr::V6(start) => {
            Ipv6Addr::from(start.to_bits().wrapping_add(offset).wrapping_sub(1)).into()
        }
    };
    for address in [beside, Ipv6Addr::from(bits).into(), Ipv4Addr::from(bits as u32).into()] {
        let IpAddr::V4(v4) = address else {
            classed(address, &[format!("[{address}]")]);
            continue;
        };
        let number = v4.to_bits();
        let spellings = [
            v4.to_string(),
            number.to_string(),
            format!("{number:#x}"),
            format!("0{:o}.{}", number >> 24, number & 0xff_ffff),
        ];
        classed(address, &spellings);
        let inner = u128::from(number);
        let forms = [
            0xffff << 32 | inner,
            0x64_ff9b << 96 | inner,
            inner,
            0x2002 << 112 | inner << 80,
            0x2001 << 112 | u128::from(!number),
        ];
        for form in forms.map(Ipv6Addr::from) {
            let got = classed(form.into(), &[format!("[{form}]")]);
            assert!(
                got != Class::Public || class(address) == Class::Public,
                "{form} hides {address}"
            );
        }
    }
}

fn classed(address: IpAddr, spellings: &[String]) -> Class {
    static POLICY: LazyLock<Policy> = LazyLock::new(|| {
        load(
            "default = 'read-only'\nprivate = [{ site = 'opened.test', addresses = ['0.0.0.0/0', '::/0'] }]",
        )
    });
    let passes = |host: &str, addresses: &[IpAddr]| {
        let request = Request::new("GET", on_the_wire(host, "/").unwrap(), [], false).unwrap();
        enforce(&POLICY, &request, addresses).0 == "allow"
    };
    let expected = class(address);
    assert_eq!(
        passes("a.test", &[[8, 8, 8, 8].into(), address]),
        expected == Class::Public,
        "{address}"
    );
    assert_eq!(passes("opened.test", &[address]), expected != Class::Never, "{address}");
    spellings
        .iter()
        .for_each(|host| assert_eq!(passes(host, &[]), expected == Class::Public, "{host}"));
    expected
}

fn assert_inert(text: &str) {
    assert!(text.split('\n').all(|line| inert(line) == line), "{text:?}");
}
