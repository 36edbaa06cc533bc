//! An adapter's file: a `/* @meta` comment that holds JSON, and then one function.

use std::fmt;

use hb_browser::{clip, typed_url};
use hb_policy::{Target, saved_text};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// The person must be able to read it.
pub(super) const MAX_BYTES: usize = 512 << 10;

const MAX_NAME_CHARS: usize = 100;
const MAX_CAPABILITIES: usize = 20;
const MAX_PARAMETERS: usize = 100;

#[derive(Clone)]
pub(crate) struct Adapter {
    pub(crate) name: String,
    pub(crate) description: String,
    /// The page that it runs in. With none, that is the blank page.
    pub(crate) start: Option<Target>,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) is_read_only: bool,
    pub(crate) example: Option<String>,
    pub(crate) capabilities: Vec<String>,
    /// The whole file, in UTF-8 and with plain line ends. This is what is shown, hashed and run.
    pub(crate) text: String,
    pub(crate) sha256: String,
}

#[derive(Clone, Serialize)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    pub(crate) required: bool,
    pub(crate) description: String,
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
    /// A slip in this key must not leave an adapter free to write.
    #[serde(default, rename = "readonly", alias = "read_only")]
    misspelt: Value,
    #[serde(default)]
    example: Value,
    #[serde(default)]
    capabilities: Value,
}

/// In the order of their keys, which a map would lose.
#[derive(Default)]
struct Parameters(Vec<Parameter>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "an argument is a string, or an object like {\"required\": true}")]
enum Described {
    Plain(String),
    Full { required: Option<bool>, description: Option<String> },
}

impl Adapter {
    /// Reads a file, whose path gives `default_name`. The error is a clause on what is wrong.
    pub(crate) fn parse(bytes: &[u8], default_name: &str) -> Result<Self, String> {
        if bytes.len() > MAX_BYTES {
            return Err(format!("it is over {} KiB", MAX_BYTES >> 10));
        }
        let text = saved_text(bytes).ok_or("it is not text: save it as UTF-8")?;
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let (before, json, after) = split(&text)?;
        // With the same lines above it, an error's line is that of the file.
        let placed = "\n".repeat(before.matches('\n').count()) + json;
        let meta: Meta = serde_json::from_str(&placed).map_err(|error| {
            let has_curly = error.is_syntax() && json.contains(['“', '”']);
            let help = match has_curly {
                true => ". JSON takes only straight quotes",
                false if error.is_eof() => {
                    ". The comment ends at its first `*/`, even inside a string"
                }
                false => "",
            };
            format!("its @meta is wrong: {}{help}", clip(&error.to_string(), 200))
        })?;
        if !starts_function(after) {
            return Err("no `async function(args) { … }` follows its @meta comment".into());
        }
        let filled =
            |text: Option<String>| Some(text?.trim().to_owned()).filter(|it| !it.is_empty());
        // What is only shown does not break a file. Of a list, the first will do.
        let shown =
            |value: &Value| filled(value.get(0).unwrap_or(value).as_str().map(String::from));
        let name = filled(meta.name).unwrap_or(default_name.into());
        check_name(&name)?;
        let capabilities = meta.capabilities.as_array().into_iter().flatten();
        let mut capabilities: Vec<_> =
            capabilities.filter_map(|it| Some(clip(it.as_str()?, 50))).collect();
        if capabilities.len() > MAX_CAPABILITIES {
            capabilities.splice(MAX_CAPABILITIES.., ["…".into()]);
        }
        Ok(Self {
            description: clip(&shown(&meta.description).unwrap_or_default(), 500),
            start: filled(meta.domain).map(|domain| start_of(&domain)).transpose()?,
            parameters: meta.args.unwrap_or_default().0,
            is_read_only: meta.read_only.unwrap_or(meta.misspelt == true),
            example: shown(&meta.example).map(|example| clip(&as_ours(&example), 500)),
            capabilities,
            sha256: hb_records::sha256(text.as_bytes()),
            name,
            text,
        })
    }

    /// Its name and its hash, to which an approval and its grants belong.
    pub(crate) fn id(&self) -> (&str, &str) {
        (&self.name, &self.sha256)
    }

    pub(crate) fn url(&self) -> String {
        self.start.as_ref().map_or("about:blank".into(), Target::to_string)
    }

    /// Its host, with the port unless that is the usual one.
    pub(crate) fn domain(&self) -> Option<String> {
        self.start.as_ref().map(Target::host_header)
    }
}

/// Fails unless `name` needs no quoting in a shell, and as a path stays in its folder.
pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with(['.', '-'])
            && part.chars().all(|it| it.is_alphanumeric() || "-_.@+:".contains(it))
    };
    if name.chars().count() <= MAX_NAME_CHARS
        && name.split('/').all(is_plain)
        && clip(name, MAX_NAME_CHARS) == name
    {
        return Ok(());
    }
    Err(format!(
        "\"{}\" is no name for an adapter: write it like shop/search, in up to {MAX_NAME_CHARS} characters with no spaces",
        clip(name, 60)
    ))
}

/// What stands before the JSON, the JSON, and what follows the comment.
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

fn start_of(domain: &str) -> Result<Target, String> {
    let url = typed_url(domain, None).ok().filter(|url| !url.authority().contains('*'));
    url.and_then(|url| Target::parse(url.as_str()).ok()).ok_or_else(|| {
        format!("its domain \"{}\" is no site: write it like www.example.com", clip(domain, 100))
    })
}

/// An example that was written for bb-browser, as hb's command.
fn as_ours(example: &str) -> String {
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

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a key for each argument")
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
        while let Some((name, described)) = map.next_entry::<String, Described>()? {
            let (required, description) = match described {
                Described::Plain(description) => (None, Some(description)),
                Described::Full { required, description } => (required, description),
            };
            if self.0.len() == MAX_PARAMETERS || self.0.iter().any(|it| it.name == name) {
                let why = format!("an argument is named twice, or there are over {MAX_PARAMETERS}");
                return Err(serde::de::Error::custom(why));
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
        let parameters =
            clean.parameters.iter().map(|it| (&*it.name, it.required, &*it.description));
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
    fn broken_file_names_its_cause() {
        for (old, new, cause) in [
            ("@meta", "meta", "no `/* @meta`"),
            ("*/", "", "has no `*/`"),
            ("\"Plain\"", "\"Plain\",", "trailing comma at line 4"),
            ("\"domain\"", "“domain”", "straight quotes"),
            ("\"readOnly\": true", "\"readOnly\": \"true\"", "expected a boolean at line 3"),
            ("\"later\": [1]", "\"readOnly\": false", "duplicate field `readOnly`"),
            ("\"a\":", "\"z\":", "named twice"),
            ("\"Plain\"", "7", "an argument is a string"),
            ("Example.com", "file:///etc", "is no site"),
            ("Example.com", "*.example.com", "is no site"),
            ("\"later\": [1]", "\"name\": \"../x\"", "is no name"),
            ("\"later\": [1]", "\"name\": \"a\u{3164}\"", "is no name"),
            ("async", "export default async", "no `async function"),
            ("Doc.", &"x".repeat(MAX_BYTES), "over 512 KiB"),
        ] {
            let error = Adapter::parse(FILE.replace(old, new).as_bytes(), "a/b").err().unwrap();
            assert!(error.contains(cause), "{error}");
        }
    }
}
