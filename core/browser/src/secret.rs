//! Password and one-time-code fields, which the agent can neither read nor type into.

use serde_json::Value;

use crate::Browser;
use crate::aim::MAX_NESTING;
use crate::cdp::Fields;
use crate::fault::{Code, Fault, Result};
use crate::node::Node;

/// What stands in place of such a field's value.
pub(crate) const HIDDEN: &str = "[hidden]";

const MAX_NAMES: usize = 32;

/// Many sites mark these fields in no standard way, so their names count too.
const WORDS: [&str; 9] =
    ["password", "passwd", "pwd", "passcode", "passphrase", "otp", "totp", "2fa", "mfa"];
const PHRASES: [&str; 5] =
    ["one time code", "one time pass", "verification code", "パスワード", "ワンタイム"];

impl Browser {
    /// Whether the node that the protocol so describes is such a field, or ever was.
    pub(crate) fn is_secret(&self, frame: &str, node: &Value, label: &str) -> bool {
        let (id, mut state) = (node.number("/backendNodeId") as i64, self.state());
        let Ok(frame) = state.frame(frame) else { return true };
        if looks_secret(node, label) {
            frame.secret_fields.insert(id);
        }
        frame.secret_fields.contains(&id)
    }

    /// Notes that such a field has a value, which a form may put in a URL.
    pub(crate) fn note_secret_name(&self, node: &Value) {
        let (name, names) = (attribute(node, "name"), &mut self.state().secret_names);
        if (1..100).contains(&name.len()) && names.len() < MAX_NAMES {
            names.insert(url::form_urlencoded::byte_serialize(name.as_bytes()).collect());
        }
    }

    /// Whether any page had such a field filled in when it was last read.
    pub fn has_secret(&self) -> bool {
        self.state().frames.values().any(|frame| frame.has_secret == Some(true))
    }

    /// Takes the values of such fields out of each URL in a result. It goes by name: to go by
    /// value would tell an agent when it has guessed one.
    pub fn mask_urls(&self, result: &mut Value) {
        let names = self.state().secret_names.clone();
        names.iter().for_each(|name| mask(result, name));
    }

    pub(crate) async fn refuse_secret(&self, node: &Node<'_>) -> Result<()> {
        match self.is_secret(&node.frame, &node.describe().await?, "") {
            true => Err(refusal()),
            false => Ok(()),
        }
    }

    /// Fails if a key would go to such a field, in whichever frame or shadow root the focus is.
    pub(crate) async fn refuse_secret_focus(&self) -> Result<()> {
        let mut root = self.document(&self.main_frame()?).await?;
        for _ in 0..MAX_NESTING {
            let Some(focused) = root.follow("focused").await? else { return Ok(()) };
            let node = focused.describe().await?;
            if self.is_secret(&focused.frame, &node, "") {
                return Err(refusal());
            }
            let mut shadows = node.list("/shadowRoots").iter();
            let shadow = shadows.find(|root| root.text("/shadowRootType") != "user-agent");
            root = match (node.text("/frameId"), shadow) {
                (_, Some(root)) => {
                    self.node_in(&focused.frame, root.number("/backendNodeId") as i64).await?
                }
                (frame, None) if frame.is_empty() || frame == focused.frame => return Ok(()),
                (frame, None) => self.document(frame).await?,
            };
        }
        Err(refusal())
    }
}

fn mask(value: &mut Value, name: &str) {
    match value {
        Value::Array(values) => values.iter_mut().for_each(|value| mask(value, name)),
        Value::Object(fields) => fields.values_mut().for_each(|value| mask(value, name)),
        Value::String(text) => {
            for key in ['?', '&'].map(|before| format!("{before}{name}=")) {
                let mut parts = text.split(&key);
                let start = parts.next().unwrap_or_default().to_owned();
                let is_of_value = |it: char| !matches!(it, '&' | '#' | '"') && !it.is_whitespace();
                *text = parts.fold(start, |text, part| {
                    text + &key + HIDDEN + part.trim_start_matches(is_of_value)
                });
            }
        }
        _ => {}
    }
}

pub(crate) fn attribute<'a>(node: &'a Value, wanted: &str) -> &'a str {
    let mut pairs = node.list("/attributes").chunks(2);
    let pair = pairs.find(|pair| pair.first().is_some_and(|name| name == wanted));
    pair.and_then(|pair| pair.get(1)?.as_str()).unwrap_or_default()
}

fn looks_secret(node: &Value, label: &str) -> bool {
    let attribute = |name| attribute(node, name);
    let names_secret = |text| {
        let words = words(text);
        words.split(' ').any(|word| WORDS.contains(&word))
            || PHRASES.iter().any(|phrase| words.contains(phrase))
    };
    let kind = attribute("type").trim().to_lowercase();
    let takes_no_text =
        ["checkbox", "radio", "submit", "button", "reset", "image", "email", "file"];
    node.text("/localName") == "input"
        && !takes_no_text.contains(&&*kind)
        && ["type", "autocomplete", "name", "id", "aria-label", "placeholder"]
            .map(attribute)
            .into_iter()
            .chain([label])
            .any(names_secret)
}

/// `text` in lower case, with a space between its words however they were joined.
fn words(text: &str) -> String {
    let (mut words, mut last) = (String::new(), ' ');
    for character in text.chars() {
        if last.is_lowercase() && (character.is_uppercase() || character.is_numeric()) {
            words.push(' ');
        }
        words.extend(if character.is_alphanumeric() { character } else { ' ' }.to_lowercase());
        last = character;
    }
    words
}

fn refusal() -> Fault {
    Fault::new(
        Code::SecretField,
        "That is a password or one-time-code field. An agent can neither read it nor type there.",
        "Tell the person that this needs a login.",
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn field_is_known_by_its_type_its_hint_or_its_name() {
        let input = |attributes| {
            looks_secret(&json!({ "localName": "input", "attributes": attributes }), "")
        };
        for secret in [
            ["type", "PassWord"],
            ["autocomplete", "section-a one-time-code"],
            ["autocomplete", "current-password"],
            ["name", "user[otp]"],
            ["id", "newPassword2"],
            ["name", "code-2fa"],
            ["placeholder", "新しいパスワード"],
        ] {
            assert!(input(json!(secret)), "{secret:?}");
        }
        for plain in [["name", "footprint"], ["name", "coupon_code"], ["id", "passport"]] {
            assert!(!input(json!(plain)), "{plain:?}");
        }
        assert!(!input(json!(["type", "checkbox", "id", "show-password"])));
    }
}
