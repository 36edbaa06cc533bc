//! Recognises what only the user may handle (passwords, one-time codes, card numbers and CAPTCHAs),
//! and removes such values from text. Nothing here talks to the browser.

mod detect;
mod mask;
mod sign_in;
mod source;

pub(crate) use self::detect::{is_captcha, kind_of_field};
pub use self::mask::SecretMask;
pub(crate) use self::sign_in::{is_sign_in_form, login_needed, was_sent_to_sign_in};
pub(crate) use self::source::redact_source;

pub(crate) const ASK_THE_USER: &str =
    "Tell the user to take over, on the page of `hb ui`. Then use `wait`, and take a snapshot.";

/// What is shown in place of a secret field's value.
pub(crate) const HIDDEN: &str = "[hidden]";
