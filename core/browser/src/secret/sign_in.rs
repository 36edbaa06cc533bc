//! Recognises a page that asks for a login.

use hb_api::browser::scheme;
use hb_api::{Code, Fault};
use url::Url;

use super::ASK_THE_USER;
use crate::cdp::types::NodeDescription;

/// The usual names of a sign-in page, without punctuation.
const PAGE_NAMES: [&str; 4] = ["login", "logon", "signin", "sso"];

/// A name, and perhaps a site's search box. A form with more is one for settings or for signing up.
const MAX_OTHER_FIELDS: usize = 2;

/// The failure of a page that only the user can get past.
pub(crate) fn login_needed(message: String) -> Fault {
    Fault::new(Code::LoginNeeded, message, ASK_THE_USER)
}

/// Whether these visible inputs are those of a sign-in form.
pub(crate) fn is_sign_in_form(inputs: impl Iterator<Item = NodeDescription>) -> bool {
    let mut passwords = 0;
    let mut others = 0;
    for input in inputs {
        match input.attribute("type").to_lowercase().as_str() {
            "password" if input.attribute("autocomplete").contains("new-password") => return false,
            "password" => passwords += 1,
            "" | "text" | "email" | "tel" => others += 1,
            _ => {}
        }
    }
    passwords == 1 && others <= MAX_OTHER_FIELDS
}

/// Whether a browser that `asked` for one page has `landed` on another, which is named like a sign-in page.
pub(crate) fn was_sent_to_sign_in(asked: &str, landed: &str) -> bool {
    let (Ok(asked), Ok(landed)) = (scheme::typed(asked, None), Url::parse(landed)) else {
        return false;
    };
    let place = |url: &Url| {
        let route = url.fragment().filter(|fragment| fragment.contains('/')).unwrap_or_default();
        format!("{}{route}", url.path()).trim_end_matches('/').to_lowercase()
    };
    let is_named = |url: &Url| {
        let subdomain = url.host_str().and_then(|host| host.split('.').next()).unwrap_or_default();
        let name = format!("{subdomain}{}", place(url)).replace(['-', '_'], "");
        name.split(['/', '.', '?']).any(|word| PAGE_NAMES.contains(&word))
    };
    !is_named(&asked) && is_named(&landed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_move_to_a_sign_in_page_counts() {
        for (asked, landed, expected) in [
            ("https://a.test/orders", "https://id.a.test/users/sign_in?next=/orders", true),
            ("https://a.test/#/orders", "https://a.test/#/login?next=orders", true),
            ("https://a.test/orders", "https://a.test/login.php", true),
            ("https://a.test/orders", "https://login.a.test/", true),
            ("https://a.test/connect", "https://a.test/oauth/authorize", false),
            ("https://a.test/settings", "https://a.test/settings/profile", false),
            ("https://a.test/login", "https://id.a.test/login", false),
            ("https://a.test/", "https://a.test/blog/the-login-problem", false),
        ] {
            assert_eq!(was_sent_to_sign_in(asked, landed), expected, "{asked} {landed}");
        }
    }

    #[test]
    fn form_for_a_new_password_is_not_for_signing_in() {
        for (types, expected) in [
            ("email password checkbox submit", true),
            ("password", true),
            ("password password", false),
            ("text text email password", false),
            ("text", false),
        ] {
            let input = |name: &str| NodeDescription::input(vec!["type".into(), name.into()]);
            assert_eq!(is_sign_in_form(types.split(' ').map(input)), expected, "{types}");
        }
    }
}
