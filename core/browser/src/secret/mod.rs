//! Recognises what only the user may handle (passwords, one-time codes, card numbers and CAPTCHAs),
//! and removes such values from text. Nothing here talks to the browser.

mod detect;
mod mask;
mod source;

pub(crate) use self::detect::{is_captcha, kind_of_field};
pub use self::mask::SecretMask;
pub(crate) use self::source::redact_source;

/// What is shown in place of a secret field's value.
pub(crate) const HIDDEN: &str = "[hidden]";
