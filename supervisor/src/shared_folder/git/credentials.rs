//! Takes the credentials out of git's configuration and logs.

use hb_policy::MASK;
use hb_policy::mask::{is_secret, is_secret_parameter, is_token};

use super::config::{self, Config, Setting};

/// The text of a configuration file without its credentials, if it has any.
pub(super) fn redact_config(text: &[u8]) -> Option<Vec<u8>> {
    let config = Config::parse(text);
    let kept: Vec<_> = config.settings.iter().filter_map(redact_setting).collect();
    // A setting that was commented out is as secret as it was.
    let mut other_lines = config.other_text.split(|byte| *byte == b'\n');
    let has_more = other_lines
        .any(|line| redact_urls(line) != line || quotes_secret(&String::from_utf8_lossy(line)));
    (has_more || kept != config.settings).then(|| config::write(&kept))
}

fn redact_setting(setting: &Setting) -> Option<Setting> {
    let mut value = setting.value.as_deref().map(redact_urls);
    if setting.name.eq_ignore_ascii_case("proxy") {
        // A proxy needs no scheme, and then its login is still there.
        value =
            value.map(|proxy| proxy.rsplit(|byte| *byte == b'@').next().unwrap_or_default().into());
    }
    let subsection = setting.subsection.as_deref().map(redact_urls);
    let redacted = Setting { value, subsection, ..setting.clone() };
    let (name, text) = (setting.name.to_ascii_lowercase(), redacted.text());
    let is_switch =
        matches!(&*text.to_ascii_lowercase(), "" | "true" | "false" | "yes" | "no" | "0" | "1");
    let has_secret_name = is_secret(&setting.name)
        || name == "extraheader"
        || name.ends_with("pass")
        || name.ends_with("key") && name != "signingkey";
    // A helper's bare name is harmless, but its arguments or its code often hold the password.
    let is_inline_helper = setting.is("credential", "helper") && text.contains([' ', '!']);
    (is_switch || !(has_secret_name || is_inline_helper || quotes_secret(&text)))
        .then_some(redacted)
}

/// Whether `text` has a token, or gives a value to a secret's name, as a header or a variable does.
fn quotes_secret(text: &str) -> bool {
    let text = text.replace(" =", "=");
    let mut words = text.split([' ', '\t', '"', '\'']).filter(|word| !word.contains("://"));
    words.any(|word| {
        let name =
            word.split_once(['=', ':']).map(|(name, _)| name).filter(|name| !name.contains('/'));
        name.is_some_and(|name| {
            is_secret(name) || name.to_ascii_lowercase().ends_with("extraheader")
        }) || word.split(['=', ':']).any(is_random_token)
    })
}

/// A branch or an organisation can begin as a token does.
fn is_random_token(word: &str) -> bool {
    let is_plain_words = word.split('-').all(|part| part.len() < 16);
    is_token(word) && !(word.starts_with("sk-") && is_plain_words)
}

/// `text` without the logins and secret queries of its URLs.
pub(super) fn redact_urls(text: &[u8]) -> Vec<u8> {
    let mut redacted = Vec::with_capacity(text.len());
    for word in text.split_inclusive(u8::is_ascii_whitespace) {
        let (url, space) = word.split_at(word.trim_ascii_end().len());
        let has_url = url.windows(3).any(|three| three == b"://");
        let lossy = has_url.then(|| String::from_utf8_lossy(url));
        match lossy.and_then(|url| redact_url(&url).filter(|new| *new != url)) {
            Some(new) => redacted.extend(new.as_bytes().iter().chain(space)),
            None => redacted.extend(word),
        }
    }
    redacted
}

fn redact_url(word: &str) -> Option<String> {
    let (scheme, rest) = word.split_once("://")?;
    let authority = rest.split('/').next()?;
    let has_port = |host: &str| {
        host.rsplit(':').next().is_some_and(|port| port.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let login = match authority.rsplit_once('@') {
        Some((login, _)) => Some(login),
        // The password has a slash in it.
        None if authority.contains(':') && !authority.starts_with('[') && !has_port(authority) => {
            rest.split_once('@').map(|(login, _)| login)
        }
        None => None,
    };
    let rest = rest.get(login.map_or(0, |login| login.len() + 1)..)?;
    // Over SSH the user is needed, and is no secret. Over HTTP it is often the token.
    let user = login.and_then(|login| login.split(':').next()).filter(|_| scheme.contains("ssh"));
    let user = user.map(|user| format!("{user}@")).unwrap_or_default();
    let is_secret_pair = |pair: &str| {
        pair.split_once('=')
            .is_some_and(|(name, value)| is_secret_parameter(name) || is_token(value))
    };
    let secret_query =
        rest.split_once('?').filter(|(_, query)| query.split('&').any(is_secret_pair));
    let rest = secret_query.map_or(rest, |(before, _)| before);
    let segments =
        rest.split('/').map(|segment| if is_random_token(segment) { MASK } else { segment });
    Some(format!("{scheme}://{user}{}", segments.collect::<Vec<_>>().join("/")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_loses_its_credentials_and_nothing_else() {
        for (given, expected) in [
            ("pull https://me:p@ss@git.test/a.git: done\n", "pull https://git.test/a.git: done\n"),
            ("https://token@git.test:8443/a@b", "https://git.test:8443/a@b"),
            ("https://me:a/b+c@git.test/a", "https://git.test/a"),
            ("https://git.test:8443/@scope/a", "https://git.test:8443/@scope/a"),
            ("https://git.test/a?private_token=x", "https://git.test/a"),
            ("ssh://git:pw@git.test/a git@git.test:a", "ssh://git@git.test/a git@git.test:a"),
        ] {
            assert_eq!(redact_urls(given.as_bytes()), expected.as_bytes(), "{given}");
        }
    }

    #[test]
    fn ordinary_configuration_is_left_as_it_is() {
        let text = "[remote \"origin\"]\nurl = git@git.test:auth/token-service.git\n\
            fetch = +refs/heads/auth:refs/remotes/origin/auth\n[branch \"sk-fix-the-login-page\"]\n\
            merge = refs/heads/sk-fix-the-login-page\n[log]\nshowSignature = true\n\
            [user]\nsigningKey = ABCD\n[credential]\nhelper = store\n# mine\n";
        assert_eq!(redact_config(text.as_bytes()), None);
    }
}
