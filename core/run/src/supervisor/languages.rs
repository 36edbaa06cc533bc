//! The languages that the browser asks sites for.

use hb_api::request::Environment;

/// The user's languages from their locale, as in `ja-JP,ja`. It is English if the locale names none.
pub(super) fn accepted_languages(env: &Environment) -> String {
    let variable = |name: &str| env.iter().find(|(key, value)| key == name && !value.is_empty());
    let locale = ["LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"].into_iter().find_map(variable);
    let locales = locale.map(|(_, value)| value.to_string_lossy()).unwrap_or_default();
    let mut tags = Vec::new();
    for locale in locales.split(':') {
        let tag = locale.split(['.', '@']).next().unwrap_or_default().replace('_', "-");
        let language = tag.split('-').next().unwrap_or_default().to_owned();
        let is_tag = (2..=3).contains(&language.len())
            && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        for tag in [tag, language].into_iter().filter(|_| is_tag) {
            if !tags.contains(&tag) {
                tags.push(tag);
            }
        }
    }
    if tags.is_empty() { "en-US,en".into() } else { tags.join(",") }
}
