//! What is for the person alone: password, one-time-code and card fields, and CAPTCHAs.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::Browser;
use crate::cdp::Fields;
use crate::command::Need;
use crate::exact::ExactJson;
use crate::fault::{Code, Fault, Result};
use crate::node::Node;
use crate::state::Element;

/// What stands in place of such a field's value.
pub(crate) const HIDDEN: &str = "[hidden]";

const MAX_NAMES: usize = 32;

/// The frames that are looked into for a picture, and how long each may take.
const MAX_FRAMES: usize = 20;
const TO_LOOK: Duration = Duration::from_millis(150);

const FOR_THE_PERSON: &str =
    "Tell the person to take over, on the page of `hb ui`. Then use `wait`, and take a snapshot.";

/// Many sites mark these fields in no standard way, so their names count too.
const NAMES: [(Need, &[&str]); 3] = [
    (
        Need::OneTimeCode,
        &[
            "otp",
            "totp",
            "2fa",
            "mfa",
            "one time code",
            "one time pass",
            "one time password",
            "one time passcode",
            "verification code",
            "ワンタイム",
            "認証コード",
        ],
    ),
    (
        Need::Payment,
        &[
            "cc number",
            "cc csc",
            "card number",
            "cardnumber",
            "cvc",
            "cvv",
            "カード番号",
            "セキュリティコード",
        ],
    ),
    (Need::Login, &["password", "passwd", "pwd", "passcode", "passphrase", "パスワード"]),
];

const CAPTCHA_NAMES: [&str; 6] =
    ["captcha", "recaptcha", "hcaptcha", "not a robot", "you are human", "ロボットではありません"];
const CAPTCHA_URLS: [&str; 3] = ["captcha", "//challenges.cloudflare.com/", ".arkoselabs.com/"];

impl Browser {
    /// What the node that the protocol so describes asks for, if it is such a field or ever was.
    pub(crate) fn secret_of(&self, frame: &str, node: &Value, label: &str) -> Option<Need> {
        let (id, mut state) = (node.number("/backendNodeId") as i64, self.state());
        let Ok(frame) = state.frame(frame) else { return Some(Need::Other) };
        frame.secret_fields.extend(asks_for(node, label).map(|need| (id, need)));
        frame.secret_fields.get(&id).copied()
    }

    /// Whether a tab, or else the current one, may be showing such a field.
    pub async fn shows_secret_field(&self, tab: Option<u32>) -> bool {
        let frames: Vec<_> = {
            let state = self.state();
            let frames = state.frames.iter().filter(|it| it.1.tab == tab.unwrap_or(state.current));
            frames.map(|(id, it)| (id.clone(), it.has_secret.map(|_| it.asks_secret))).collect()
        };
        let looks = frames.iter().take(MAX_FRAMES).map(|(frame, known)| async move {
            let asking = async { self.document(frame).await?.run("fields", json!([])).await };
            match tokio::time::timeout(TO_LOOK, asking).await {
                Ok(Ok(fields)) if *known != Some(true) => {
                    fields.list("").iter().any(|it| asks_for(it, it.text("/label")).is_some())
                }
                _ => known.unwrap_or(true),
            }
        });
        frames.len() > MAX_FRAMES || join_all(looks).await.contains(&true)
    }

    pub(crate) fn refuse_captcha(&self, element: &Element) -> Result<()> {
        let state = self.state();
        let frame = state.frames.get(&element.frame).filter(|frame| frame.parent.is_some());
        let place = frame.and_then(|frame| frame.url.split(['?', '#']).next()).unwrap_or_default();
        let is_field = ["checkbox", "textbox"].iter().any(|role| element.label.starts_with(role));
        if CAPTCHA_URLS.iter().any(|part| place.contains(part))
            || is_field && has_any(&element.label, &CAPTCHA_NAMES)
        {
            let message = "That is a CAPTCHA, which only the person may answer.";
            return Err(Fault::refused("captcha", message, FOR_THE_PERSON));
        }
        Ok(())
    }

    /// Notes the name of such a field that has a value or may get one, which a form may put in a URL.
    pub(crate) fn note_secret_name(&self, node: &Value, is_filled: bool) {
        let (name, mut state) = (attribute(node, "name"), self.state());
        let has_room = (1..100).contains(&name.len()) && state.secret_names.len() < MAX_NAMES;
        if has_room && (is_filled || state.is_operated) {
            state.secret_names.insert(spelt(name));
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

    /// Takes them out of the preview of a form, which has a field on each line.
    pub fn mask_fields(&self, preview: &str) -> String {
        let names = &self.state().secret_names;
        let line = |line: &str| match line.split_once('=') {
            Some((name, _)) if names.contains(&spelt(name)) => format!("{name}={HIDDEN}"),
            _ => line.into(),
        };
        preview.split('\n').map(line).collect::<Vec<_>>().join("\n")
    }

    pub(crate) async fn refuse_secret(&self, node: &Node<'_>) -> Result<()> {
        self.secret_of(&node.frame, &node.describe().await?, "").map(refusal).map_or(Ok(()), Err)
    }

    /// Fails if a key would go to such a field, in whichever frame or shadow root the focus is.
    pub(crate) async fn refuse_secret_focus(&self) -> Result<()> {
        let mut path = self.path_to(None).await?.into_iter();
        path.find_map(|(node, about)| self.secret_of(&node.frame, &about, ""))
            .map(refusal)
            .map_or(Ok(()), Err)
    }
}

fn spelt(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect()
}

fn mask(value: &mut Value, name: &str) {
    if let Some(exact) = ExactJson::from_carrier(value) {
        *value = exact.with_strings(|string| mask(string, name)).into_carrier();
        return;
    }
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

pub(crate) fn asks_for(node: &Value, label: &str) -> Option<Need> {
    let kind = attribute(node, "type").trim().to_lowercase();
    let takes_no_text =
        ["checkbox", "radio", "submit", "button", "reset", "image", "email", "file"];
    if node.text("/localName") != "input" || takes_no_text.contains(&&*kind) {
        return None;
    }
    let texts = ["type", "autocomplete", "name", "id", "aria-label", "placeholder"];
    let mut texts = texts.map(|name| attribute(node, name)).to_vec();
    texts.push(label);
    NAMES.iter().find(|(_, names)| texts.iter().any(|text| has_any(text, names))).map(|it| it.0)
}

/// Japanese has no spaces, so only other names must be whole words.
fn has_any(text: &str, names: &[&str]) -> bool {
    let text = format!(" {} | {} ", words(text), words(&text.to_lowercase()));
    names.iter().any(|name| match name.is_ascii() {
        true => text.contains(&format!(" {name} ")),
        false => text.contains(name),
    })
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

fn refusal(need: Need) -> Fault {
    let message = "That is a password, one-time-code or card field. An agent can neither read it nor type there.";
    Fault { code: Code::SecretField, ..Fault::refused(&need.to_string(), message, FOR_THE_PERSON) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_in_a_scripts_result_is_masked_and_that_stays_json() {
        let json = r#"{"z":"<a href=\"/in?pw=a\\b\">","n":1.10}"#;
        let mut reply = json!({ "value": ExactJson::parse(json).unwrap().into_carrier() });
        mask(&mut reply, "pw");
        let masked = ExactJson::from_carrier(&reply["value"]).unwrap();
        assert_eq!(masked.as_str(), r#"{"z":"<a href=\"/in?pw=[hidden]\">","n":1.10}"#);
    }

    #[test]
    fn field_is_known_by_its_type_its_hint_or_its_name() {
        let input = |attributes| {
            asks_for(&json!({ "localName": "input", "attributes": attributes }), "").is_some()
        };
        for secret in [
            ["type", "PassWord"],
            ["autocomplete", "section-a one-time-code"],
            ["autocomplete", "current-password"],
            ["name", "user[otp]"],
            ["id", "newPassword2"],
            ["name", "code-2fa"],
            ["autocomplete", "billing cc-number"],
            ["id", "cardCvv2"],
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
