//! Random policies and requests, from so few names that they meet often.

use arbitrary::{Arbitrary, Result, Unstructured};

/// The time of every decision is 2030-01-01.
pub const NOW: u64 = 1_893_456_000;

/// Each host in its canonical form, and then in its other spellings.
pub const HOSTS: &[&[&str]] = &[
    &["a.test", "A.TEST", "a.test.", "ａ．test", "%61.test"],
    &["x.a.test", "X.a.Test.", "x。a。test"],
    &["y.x.a.test", "Y.X.A.TEST."],
    &["xa.test", "XA.test."],
    &["a.test.b.test", "a.test.b.test."],
    &["xn--bcher-kva.a.test", "bücher.a.test", "BÜCHER.a.test.", "bu\u{308}cher.a.test"],
    &["localhost", "LOCALHOST."],
    &["www.paypal.com", "WWW.PayPal.com."],
    &["10.0.0.1", "167772161", "0xa.1", "012.0.0.1", "[::ffff:a00:1]", "[64:ff9b::10.0.0.1]"],
    &["8.8.8.8", "8.8.8.8.", "0x08080808", "[::ffff:8.8.8.8]"],
    &["169.254.169.254", "0xa9fea9fe", "[::FFFF:169.254.169.254]"],
];

/// The first four are plain.
const SEGMENTS: &[&str] = &[
    "api",
    "admin",
    "x",
    "Admin",
    "..",
    ".",
    "%2e%2e",
    "",
    "%61dmin",
    "api%2fadmin",
    "admin;v=1",
    "..;",
    "x\\admin",
    "%2561dmin",
];
const METHODS: &[&str] = &["GET", "POST", "DELETE", "HEAD", "get", "TRACE"];
const ADDRESSES: &[&str] =
    &["8.8.4.4", "10.0.0.1", "10.9.0.1", "127.0.0.1", "::1", "::ffff:10.0.0.1", "169.254.169.254"];
const RANGES: &[&str] = &["10.0.0.0/16", "10.0.0.0/8", "127.0.0.1/32", "0.0.0.0/0", "::/0"];

/// Bodies, and whether each is nothing but GraphQL queries.
const BODIES: &[(&str, bool)] = &[
    (r#"{"query":"{ me }"}"#, true),
    (r#"{"query":"mutation { buy }"}"#, false),
    (r#"[{"query":"{ me }"}]"#, false),
    (r#"{"call":"search"}"#, false),
    (r#"{"call":"save"}"#, false),
    (r#"{"call":"search","call":"save"}"#, false),
    (UNPARSED_BODY, false),
];

/// It is sent as JSON, like every body.
pub const UNPARSED_BODY: &str = "item=42";

/// A policy, perhaps within another, and a request.
#[derive(Clone, Debug, Arbitrary)]
pub struct Case {
    pub(crate) request: Request,
    pub(crate) policy: Policy,
    pub(crate) within: Option<Policy>,
    /// What the laws add to the policy.
    pub(crate) extra: Entry,
    /// Drives the order of entries and the choice of spellings.
    pub(crate) shuffle: u8,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub default: &'static str,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// `writable`, `read_only`, `blocked`, `fixed`, `private`, `allow`, `graphql`, `hold` or `deny`.
    pub kind: &'static str,
    pub host: usize,
    pub wildcard: bool,
    pub port: Option<u16>,
    pub expires: Option<&'static str>,
    pub methods: Vec<&'static str>,
    pub path: Option<String>,
    /// The value that a rule wants for the field `call`.
    pub call: Option<&'static str>,
    pub range: &'static str,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: &'static str,
    pub overridden: Option<&'static str>,
    pub host: usize,
    pub port: u16,
    pub path: String,
    pub plain_path: bool,
    pub body: Option<(&'static str, bool)>,
    pub addresses: Vec<&'static str>,
}

/// One of `items`, most often one of the first `common`.
fn pick<T: Copy>(random: &mut Unstructured<'_>, items: &[T], common: usize) -> Result<T> {
    let items = if random.ratio(3, 4)? { &items[..common] } else { items };
    random.choose(items).copied()
}

fn some<T: Copy>(
    random: &mut Unstructured<'_>,
    items: &[T],
    common: usize,
    most: usize,
) -> Result<Vec<T>> {
    (0..random.int_in_range(0..=most)?).map(|_| pick(random, items, common)).collect()
}

fn host(random: &mut Unstructured<'_>) -> Result<usize> {
    pick(random, &Vec::from_iter(0..HOSTS.len()), 2)
}

impl Arbitrary<'_> for Policy {
    fn arbitrary(random: &mut Unstructured<'_>) -> Result<Self> {
        let default = pick(random, &["read-only", "ask", "blocked"], 2)?;
        let entries =
            (0..random.int_in_range(0..=8)?).map(|_| random.arbitrary()).collect::<Result<_>>()?;
        Ok(Self { default, entries })
    }
}

impl Arbitrary<'_> for Entry {
    fn arbitrary(random: &mut Unstructured<'_>) -> Result<Self> {
        let kinds = [
            "writable",
            "read_only",
            "private",
            "allow",
            "graphql",
            "hold",
            "deny",
            "blocked",
            "fixed",
        ];
        let host = host(random)?;
        let pattern = some(random, &["api", "admin", "*", "**", "x"], 4, 3)?;
        Ok(Self {
            kind: pick(random, &kinds, 8)?,
            host,
            wildcard: random.ratio(1, 4)? && HOSTS[host][0].ends_with(char::is_alphabetic),
            port: pick(random, &[None, Some(443), Some(80), Some(8443)], 1)?,
            expires: pick(
                random,
                &[None, Some("2029-12-31"), Some("2030-01-01"), Some("2030-01-02")],
                1,
            )?,
            methods: some(random, &METHODS[..4], 2, 2)?,
            path: (!pattern.is_empty()).then(|| format!("/{}", pattern.join("/"))),
            call: pick(random, &[None, Some("search"), Some("save")], 1)?,
            range: random.choose(RANGES)?,
        })
    }
}

impl Arbitrary<'_> for Request {
    fn arbitrary(random: &mut Unstructured<'_>) -> Result<Self> {
        let segments = some(random, SEGMENTS, 3, 3)?;
        let trailing_slash = if random.ratio(1, 8)? && !segments.is_empty() { "/" } else { "" };
        Ok(Self {
            method: pick(random, METHODS, 2)?,
            overridden: pick(random, &[None, Some("GET"), Some("DELETE"), Some("TRACE")], 1)?,
            host: host(random)?,
            port: pick(random, &[443, 80, 8443], 1)?,
            path: format!("/{}{trailing_slash}", segments.join("/")),
            plain_path: segments.iter().all(|segment| SEGMENTS[..4].contains(segment)),
            body: if random.ratio(1, 3)? { Some(pick(random, BODIES, 5)?) } else { None },
            addresses: some(random, ADDRESSES, 1, 2)?,
        })
    }
}

pub fn spell(host: usize, choice: usize) -> &'static str {
    HOSTS[host][choice % HOSTS[host].len()]
}

impl Policy {
    /// The policy as a file. `spelling` 0 is the canonical one.
    pub fn toml(&self, spelling: usize) -> String {
        let mut text = format!("default = '{}'\n", self.default);
        for key in ["writable", "read_only", "blocked", "fixed", "private", "rule"] {
            let entries = self.entries.iter().enumerate().filter(|(_, entry)| entry.key() == key);
            let entries = entries
                .map(|(index, entry)| format!("  {},\n", entry.toml(spelling * (index + 1))));
            text += &format!("{key} = [\n{}]\n", entries.collect::<String>());
        }
        text
    }
}

impl Entry {
    pub fn key(&self) -> &'static str {
        if matches!(self.kind, "allow" | "graphql" | "hold" | "deny") { "rule" } else { self.kind }
    }

    pub fn restricts(&self) -> bool {
        matches!(self.kind, "blocked" | "fixed" | "hold" | "deny")
    }

    fn toml(&self, spelling: usize) -> String {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        let wildcard = if self.wildcard { "*." } else { "" };
        let mut keys = vec![format!("site = '{wildcard}{}{port}'", spell(self.host, spelling))];
        keys.extend(self.expires.map(|date| format!("expires = {date}")));
        if self.kind == "private" {
            keys.push(format!("addresses = ['{}']", self.range));
        } else if self.key() == "rule" {
            keys.push(if self.kind == "graphql" {
                "graphql = 'query'".into()
            } else {
                format!("action = '{}'", self.kind)
            });
            keys.extend(
                (!self.methods.is_empty()).then(|| format!("methods = {:?}", self.methods)),
            );
            keys.extend(self.path.as_ref().map(|path| format!("path = '{path}'")));
            keys.extend(self.call.map(|call| format!("fields = {{ call = '{call}' }}")));
        }
        format!("{{ {} }}", keys.join(", "))
    }
}
