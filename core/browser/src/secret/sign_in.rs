//! Recognises a page that asks for a login.

use hb_api::browser::scheme;
use hb_api::{Code, Fault};
use url::Url;

use super::ASK_THE_USER;
use crate::cdp::types::NodeDescription;

/// The usual names of a sign-in page, without punctuation. One that first asks for a name alone has no password field.
const PAGE_NAMES: [&str; 5] = ["login", "logon", "signin", "sso", "authorize"];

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

/// Whether a browser that `asked` for one page has `landed` on another, which is for signing in.
pub(crate) fn was_sent_to_sign_in(asked: &str, landed: &str, has_form: bool) -> bool {
    let (Ok(asked), Ok(landed)) = (scheme::typed(asked, None), Url::parse(landed)) else {
        return false;
    };
    let place = |url: &Url| {
        let route = url.fragment().filter(|fragment| fragment.contains('/')).unwrap_or_default();
        format!("{}{route}", url.path()).trim_end_matches('/').to_lowercase()
    };
    let is_named = |url: &Url| {
        let name = place(url).replace(['-', '_'], "");
        name.split(['/', '.', '?']).any(|word| PAGE_NAMES.contains(&word))
    };
    let site = |url: &Url| url.host_str().map(|host| host.trim_start_matches("www.").to_owned());
    let has_moved = place(&asked) != place(&landed) || site(&asked) != site(&landed);
    has_moved && !is_named(&asked) && (has_form || is_named(&landed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_move_to_a_sign_in_page_counts() {
        for (asked, landed, has_form, expected) in [
            ("https://a.test/orders", "https://a.test/welcome", true, true),
            ("https://a.test/orders", "https://id.a.test/users/sign_in?next=/orders", false, true),
            ("https://a.test/#/orders", "https://a.test/#/login?next=orders", false, true),
            ("https://a.test/orders", "https://a.test/login.php", false, true),
            ("https://a.test/orders", "https://a.test/orders/2027", false, false),
            ("http://a.test/orders", "https://www.a.test/orders/?page=1", true, false),
            ("https://a.test/login", "https://id.a.test/login", true, false),
            ("https://a.test/", "https://a.test/blog/the-login-problem", false, false),
        ] {
            assert_eq!(was_sent_to_sign_in(asked, landed, has_form), expected, "{asked} {landed}");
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
