//! The format of an adapter's file: a `/* @meta` comment that holds JSON, and then one function.

use std::fmt;

use hb_api::adapter::Parameter;
use hb_api::browser::scheme;
use hb_api::{Code, Fault, Result, clip};
use hb_policy::{Target, decode_text};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use url::Url;

use crate::hash::sha256;
use crate::records::AdapterVersion;

/// The limit is low because the user must be able to read the file before approving it.
pub(super) const MAX_BYTES: usize = 512 << 10;

/// The code that the adapters in one folder share.
pub(super) const HELPER_FILE: &str = "_helper.js";

const MAX_NAME_CHARS: usize = 100;
const MAX_CAPABILITIES: usize = 20;
const MAX_PARAMETERS: usize = 100;

#[derive(Clone)]
pub struct Adapter {
    pub name: String,
    pub description: String,
    /// The page in which the adapter runs. `None` means `about:blank`.
    pub start: Option<Target>,
    pub parameters: Vec<Parameter>,
    pub is_read_only: bool,
    pub example: Option<String>,
    pub capabilities: Vec<String>,
    /// The whole file and its helper, in UTF-8 and with LF line ends. This is what is shown, hashed and run.
    pub text: String,
    pub sha256: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a JSON object")]
struct Meta {
    name: Option<String>,
    #[serde(default)]
    description: Value,
    domain: Option<String>,
    args: Option<Parameters>,
    read_only: Option<bool>,
    /// A misspelling of `readOnly` must not leave an adapter free to write.
    #[serde(default, rename = "readonly", alias = "read_only")]
    misspelled_read_only: Value,
    #[serde(default)]
    example: Value,
    #[serde(default)]
    capabilities: Value,
}

/// The parameters in the order of the file, which positional arguments follow. A map would lose that order.
#[derive(Default)]
struct Parameters(Vec<Parameter>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "an argument is a string, or an object like {\"required\": true}")]
enum ParameterSpec {
    Plain(String),
    Full { required: Option<bool>, description: Option<String> },
}

impl Adapter {
    /// Parses a file. `default_name` is used if the file gives no name. The error is a clause for a message.
    pub fn parse(bytes: &[u8], default_name: &str) -> Result<Self, String> {
        if bytes.len() > MAX_BYTES {
            return Err(format!("it is over {} KiB", MAX_BYTES >> 10));
        }
        let text = decode_text(bytes).map_err(|error| format!("{error}: save it as UTF-8"))?;
        let (before, json, after) = split(&text)?;
        // The padding makes the line numbers of JSON errors match the file.
        let padded = "\n".repeat(before.matches('\n').count()) + json;
        let meta: Meta = serde_json::from_str(&padded).map_err(|error| {
            let has_curly_quotes = error.is_syntax() && json.contains(['“', '”']);
            let help = match has_curly_quotes {
                true => ". JSON takes only straight quotes",
                false if error.is_eof() => {
                    ". The comment ends at its first `*/`, even inside a string"
                }
                false => "",
            };
            format!("its @meta is invalid: {}{help}", clip(&error.to_string(), 200))
        })?;
        if !starts_function(after) {
            return Err("no `async function(args) { … }` follows its @meta comment".into());
        }
        let non_empty =
            |text: Option<String>| Some(text?.trim().to_owned()).filter(|text| !text.is_empty());
        // A field that is only displayed never makes a file invalid. If it is a list, its first item is used.
        let display_text =
            |value: &Value| non_empty(value.get(0).unwrap_or(value).as_str().map(String::from));
        let name = non_empty(meta.name).unwrap_or(default_name.into());
        check_adapter_name(&name)?;
        let capabilities = meta.capabilities.as_array().into_iter().flatten();
        let mut capabilities: Vec<_> =
            capabilities.filter_map(|item| Some(clip(item.as_str()?, 50))).collect();
        if capabilities.len() > MAX_CAPABILITIES {
            capabilities.splice(MAX_CAPABILITIES.., ["…".into()]);
        }
        Ok(Self {
            description: clip(&display_text(&meta.description).unwrap_or_default(), 500),
            start: non_empty(meta.domain).map(|domain| start_page(&domain)).transpose()?,
            parameters: meta.args.unwrap_or_default().0,
            is_read_only: meta.read_only.unwrap_or(meta.misspelled_read_only == true),
            example: display_text(&meta.example).map(|example| clip(&as_hb_command(&example), 500)),
            capabilities,
            sha256: sha256(text.as_bytes()),
            name,
            text,
        })
    }

    /// Puts the code of a `_helper.js` in the function's scope. It comes last, so that the file's lines keep
    /// their numbers, but it runs first.
    pub(super) fn with_helper(self, helper: &str) -> Result<Self, String> {
        let text = format!(
            "async ($args) => {{ const $adapter = {}\n;\n// {HELPER_FILE}\n{helper}\n;\nreturn $adapter($args);\n}}\n",
            self.text
        );
        if text.len() > MAX_BYTES {
            return Err(format!("together with {HELPER_FILE}, it is over {} KiB", MAX_BYTES >> 10));
        }
        Ok(Self { sha256: sha256(text.as_bytes()), text, ..self })
    }

    /// The page that `--at` names. It may be a path, and must be on the adapter's domain.
    pub fn page_at(&self, url: &str) -> Result<String> {
        let refuse = |cause: &str| {
            let next = "Give a URL or a path on the domain that `hb site info` shows.";
            Fault::new(Code::Usage, format!("Cannot run {} there: {cause}.", self.name), next)
        };
        let start = self.start.as_ref().ok_or_else(|| refuse("it has no domain"))?;
        let start = Url::parse(&start.to_string()).map_err(|_| refuse("it has no domain"))?;
        let url = url.trim();
        let whole =
            if url.starts_with('/') { start.join(url).ok() } else { scheme::typed(url, None).ok() };
        let whole = whole.ok_or_else(|| refuse("that is not a URL"))?;
        let page =
            Target::parse(whole.as_str()).map_err(|_| refuse("that is not a web page's URL"))?;
        // A subdomain may be anybody's.
        let bare = |site: String| site.strip_prefix("www.").map_or(site.clone(), String::from);
        match self.domain().map(bare) == Some(bare(page.host_header()))
            && whole.scheme() == start.scheme()
        {
            true => Ok(whole.into()),
            false => Err(refuse("that URL has another host, port or scheme than its domain")),
        }
    }

    pub fn version(&self) -> AdapterVersion<'_> {
        AdapterVersion { name: &self.name, sha256: &self.sha256 }
    }

    pub fn url(&self) -> String {
        self.start.as_ref().map_or("about:blank".into(), Target::to_string)
    }

    /// The host of the adapter's page, with the port unless that is the default.
    pub fn domain(&self) -> Option<String> {
        self.start.as_ref().map(Target::host_header)
    }

    /// Whether `site` is the adapter's domain, a subdomain of it, or the domain without its `www.`.
    pub fn serves(&self, site: &str) -> bool {
        self.domain().is_some_and(|domain| {
            format!(".{site}").ends_with(&format!(".{domain}"))
                || domain.strip_prefix("www.") == Some(site)
        })
    }
}

/// Fails unless `name` needs no quoting in a shell, and cannot leave its folder when used as a path.
pub fn check_adapter_name(name: &str) -> Result<(), String> {
    let is_safe = |part: &str| {
        !part.is_empty()
            && !part.starts_with(['.', '-'])
            && part.chars().all(|letter| letter.is_alphanumeric() || "-_.@+:".contains(letter))
    };
    if name.chars().count() <= MAX_NAME_CHARS
        && name.split('/').all(is_safe)
        && clip(name, MAX_NAME_CHARS) == name
    {
        return Ok(());
    }
    Err(format!(
        "\"{}\" is not a valid name for an adapter: write it like shop/search, in up to {MAX_NAME_CHARS} characters with no spaces",
        clip(name, 60)
    ))
}

/// Splits a file into the text before the JSON, the JSON, and the text after the comment.
fn split(text: &str) -> Result<(&str, &str, &str), &'static str> {
    let opens = |(at, _): (usize, _)| {
        text.get(at + 2..)?.trim_start_matches('*').trim_start().strip_prefix("@meta")
    };
    let rest = text.match_indices("/*").find_map(opens).ok_or("it has no `/* @meta` comment")?;
    let (json, after) = rest.split_once("*/").ok_or("its @meta comment has no `*/`")?;
    Ok((text.strip_suffix(rest).unwrap_or_default(), json, after))
}

fn starts_function(mut code: &str) -> bool {
    loop {
        code = code.trim_start();
        let end = match code.get(..2) {
            Some("//") => "\n",
            Some("/*") => "*/",
            _ => return ["async", "function", "("].iter().any(|word| code.starts_with(word)),
        };
        code = code.split_once(end).unwrap_or_default().1;
    }
}

fn start_page(domain: &str) -> Result<Target, String> {
    let url = scheme::typed(domain, None).ok().filter(|url| !url.authority().contains('*'));
    url.and_then(|url| Target::parse(url.as_str()).ok()).ok_or_else(|| {
        format!("its domain \"{}\" is not a site: write it like www.example.com", clip(domain, 100))
    })
}

/// Rewrites an example that was written for bb-browser, whose adapter format hb shares.
fn as_hb_command(example: &str) -> String {
    match example.strip_prefix("bb-browser site ") {
        Some(rest) => format!("hb site run {}", rest.strip_prefix("run ").unwrap_or(rest)),
        None => example.into(),
    }
}

impl<'de> Deserialize<'de> for Parameters {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Parameters {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object with a key for each argument")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        match list.next_element::<Value>()? {
            None => Ok(self),
            Some(_) => {
                Err(serde::de::Error::custom("`args` is an object, with a key for each argument"))
            }
        }
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, spec)) = map.next_entry::<String, ParameterSpec>()? {
            let (required, description) = match spec {
                ParameterSpec::Plain(description) => (None, Some(description)),
                ParameterSpec::Full { required, description } => (required, description),
            };
            if self.0.len() == MAX_PARAMETERS || self.0.iter().any(|earlier| earlier.name == name) {
                let cause =
                    format!("an argument is named twice, or there are over {MAX_PARAMETERS}");
                return Err(serde::de::Error::custom(cause));
            }
            let description = clip(&description.unwrap_or_default(), 500);
            self.0.push(Parameter { name, required: required.unwrap_or(false), description });
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"// A note.
/* @meta
{ "domain": "Example.com", "readOnly": true, "example": "bb-browser site a/b 茶", "later": [1],
  "args": { "z": { "required": true, "type": "x" }, "a": "Plain" } }
*/
/** Doc. */
async function(args) {};
"#;

    #[test]
    fn file_is_the_same_however_it_was_saved() {
        let clean = Adapter::parse(FILE.as_bytes(), "a/b").unwrap();
        let parameters = clean
            .parameters
            .iter()
            .map(|parameter| (&*parameter.name, parameter.required, &*parameter.description));
        assert_eq!(parameters.collect::<Vec<_>>(), [("z", true, ""), ("a", false, "Plain")]);
        assert_eq!((&*clean.name, clean.domain().unwrap()), ("a/b", "example.com".into()));
        assert_eq!(clean.example.as_deref(), Some("hb site run a/b 茶"));
        assert!(clean.is_read_only);
        let loose =
            FILE.replace("readOnly", "readonly").replace("\"args\": {", "\"args\": [], \"x\": {");
        assert!(Adapter::parse(loose.as_bytes(), "a/b").unwrap().is_read_only);
        let windows = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [utf16, windows.into_bytes(), FILE.replace('\n', "\r").into_bytes()] {
            assert_eq!(Adapter::parse(&bytes, "a/b").unwrap().sha256, clean.sha256);
        }
    }

    #[test]
    fn invalid_file_is_refused_with_its_cause() {
        for (old, new, cause) in [
            ("@meta", "meta", "no `/* @meta`"),
            ("*/", "", "has no `*/`"),
            ("\"Plain\"", "\"Plain\",", "trailing comma at line 4"),
            ("\"domain\"", "“domain”", "straight quotes"),
            ("\"readOnly\": true", "\"readOnly\": \"true\"", "expected a boolean at line 3"),
            ("\"later\": [1]", "\"readOnly\": false", "duplicate field `readOnly`"),
            ("\"a\":", "\"z\":", "named twice"),
            ("\"Plain\"", "7", "an argument is a string"),
            ("Example.com", "file:///etc", "is not a site"),
            ("Example.com", "*.example.com", "is not a site"),
            ("\"later\": [1]", "\"name\": \"../x\"", "is not a valid name"),
            ("\"later\": [1]", "\"name\": \"a\u{3164}\"", "is not a valid name"),
            ("async", "export default async", "no `async function"),
            ("Doc.", &"x".repeat(MAX_BYTES), "over 512 KiB"),
        ] {
            let error = Adapter::parse(FILE.replace(old, new).as_bytes(), "a/b").err().unwrap();
            assert!(error.contains(cause), "{error}");
        }
    }
}
