//! Which files are well known to hold secrets. A sandbox hides them, and none is uploaded.

use std::path::Path;

use crate::mask::{is_secret, is_token};

/// How much of a file's start is enough for [`is_secret_file`].
pub const SECRET_FILE_PREFIX_BYTES: u64 = 64 << 10;

/// These are secret in any folder, whatever they hold.
const NAMES: &[&str] = &[
    ".authinfo",
    ".boto",
    ".credentials.json",
    ".dev.vars",
    ".dockercfg",
    ".flaskenv",
    ".git-credentials",
    ".htpasswd",
    ".my.cnf",
    ".mylogin.cnf",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".s3cfg",
    ".secrets",
    ".sentryclirc",
    ".terraformrc",
    ".vault-token",
    ".vault_pass",
    "_netrc",
    "application_default_credentials.json",
    "credentials.json",
    "credentials.tfrc.json",
    "kubeconfig",
    "rclone.conf",
    "service-account.json",
    "service_account.json",
];

const EXTENSIONS: &[&str] =
    &["env", "jks", "kdbx", "keystore", "kubeconfig", "p12", "p8", "pfx", "ppk", "tfstate"];

/// A folder's name, and that of the secret file directly in it.
const IN_FOLDERS: &[(&str, &str)] = &[
    (".aws", "credentials"),
    (".bundle", "config"),
    (".cargo", "credentials"),
    (".cargo", "credentials.toml"),
    (".codex", "auth.json"),
    (".composer", "auth.json"),
    (".docker", "config.json"),
    (".gem", "credentials"),
    (".git", "credentials"),
    (".kube", "config"),
    (".streamlit", "secrets.toml"),
    ("containers", "auth.json"),
    ("gcloud", "access_tokens.db"),
    ("gcloud", "credentials.db"),
    ("gh", "hosts.yml"),
    ("git", "credentials"),
];

/// All files directly in these are secret, but for public keys.
const FOLDERS: &[&str] = &[".azure", ".gnupg", ".ssh", "private-keys-v1.d"];

/// Configuration files that often have no secret, so their content decides.
const SETTINGS: &[&str] = &[".envrc", ".yarnrc", ".yarnrc.yml", "pip.conf"];

/// What editors and people add to the name of a copy.
const COPIES: &[&str] = &["~", "#", ".bak", ".backup", ".old", ".orig", ".save", ".swp"];

const TEMPLATES: &[&str] = &["example", "sample", "template", "dist"];

/// Whether the file at `path` is of a kind that holds secrets.
///
/// `content` returns the file's start. It is called only if the name does not decide.
pub fn is_secret_file(path: &Path, content: impl FnOnce() -> Vec<u8>) -> bool {
    let folder = SecretNames::in_folder(path.parent().unwrap_or(Path::new("")));
    folder.include(&path.file_name().unwrap_or_default().to_string_lossy(), content)
}

/// What a folder's name says about the files in it, for judging many of them.
pub struct SecretNames {
    /// Those that are secret only here.
    names: Vec<&'static str>,
    are_all_secret: bool,
}

impl SecretNames {
    /// For the files directly in `folder`.
    pub fn in_folder(folder: &Path) -> Self {
        let own = folder.file_name().unwrap_or_default();
        let here = IN_FOLDERS.iter().filter(|(known, _)| own.eq_ignore_ascii_case(known));
        Self {
            names: here.map(|(_, name)| *name).collect(),
            are_all_secret: FOLDERS.iter().any(|known| own.eq_ignore_ascii_case(known))
                || own == "cache" && is_aws_cache(folder),
        }
    }

    /// Like [`is_secret_file`], for the file with this `name`.
    pub fn include(&self, name: &str, content: impl FnOnce() -> Vec<u8>) -> bool {
        let name = name.to_ascii_lowercase();
        let name =
            COPIES.iter().fold(name.as_str(), |name, end| name.strip_suffix(end).unwrap_or(name));
        let name = name.trim_start_matches('#');
        let dot = name.bytes().rposition(|byte| byte == b'.');
        let extension = dot.and_then(|dot| name.get(dot + 1..)).unwrap_or_default();
        let text = || String::from_utf8_lossy(&content()).into_owned();
        if extension == "pub" || TEMPLATES.contains(&extension) {
            false
        } else if name.starts_with(".envrc") || SETTINGS.contains(&name) || extension == "tfvars" {
            text().split(['\n', ';']).any(sets_secret)
        } else if NAMES.contains(&name)
            || name.starts_with(".env")
            || ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"]
                .iter()
                .any(|key| name.starts_with(key))
            || name.starts_with("client_secret") && extension == "json"
            || EXTENSIONS.contains(&extension)
            || self.names.contains(&name)
            || self.are_all_secret
        {
            true
        } else if matches!(extension, "pem" | "key") {
            // Certificates and public keys have these names too, and so do Keynote's zip files.
            let text = text();
            text.contains("PRIVATE KEY")
                || !(text.contains("-----BEGIN ") || text.starts_with("PK\x03"))
        } else {
            may_be_key(name, extension) && is_private_key(&text())
        }
    }
}

/// Whether `content` is a private key, or a cloud account's file with one. Code that quotes one is not.
pub fn is_private_key(content: &str) -> bool {
    let first_line =
        content.trim_start_matches('\u{feff}').trim_start().lines().next().unwrap_or_default();
    first_line.starts_with("-----BEGIN ") && content.contains("PRIVATE KEY")
        || first_line.starts_with("PuTTY-User-Key-File-")
        || content.lines().any(|line| line.starts_with("AGE-SECRET-KEY-"))
        || first_line.starts_with('{')
            && content.contains("\"private_key\"")
            && content.contains("PRIVATE KEY")
}

/// Whether `content` is a script with a secret written into it, as a wrapper that sets an API key has.
///
/// Programs often name a `password` or a `token`. So a value counts only if it looks generated, or is
/// that of a variable such as `API_KEY`.
pub fn is_script_with_secret(content: &str) -> bool {
    let has_fixed_login = |line: &str| {
        !line.trim_start().starts_with('#')
            && url_password(line).is_some_and(|password| !password.starts_with(['$', '{', '%']))
    };
    let assigns = |line: &str| {
        let mut splits = line.match_indices(['=', ':']).map(|(at, _)| line.split_at(at));
        splits.any(|(before, rest)| is_secret_assignment(before, rest.get(1..).unwrap_or_default()))
    };
    content.starts_with("#!")
        && (has_token(content)
            || content.lines().any(|line| has_fixed_login(line) || assigns(line)))
}

/// Takes the parts of a script's line that are before and after a `=` or a `:`.
fn is_secret_assignment(before: &str, after: &str) -> bool {
    const QUOTES: [char; 2] = ['"', '\''];
    const NO_SECRETS: [&str; 7] = ["SESSION", "_DIR", "_FILE", "_PATH", "_SOCK", "_TYPE", "_URL"];
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let name = before.trim_end_matches([' ', '"', '\'', ']']).rsplit(|c| !is_in_word(c)).next();
    let name = name.unwrap_or_default();
    if !names_secret(name) {
        return false;
    }
    let spaced = after.trim_start();
    let quoted = spaced.strip_prefix(QUOTES).and_then(|rest| rest.split(QUOTES).next());
    let word =
        ["Bearer ", "Basic "].iter().fold(spaced, |text, scheme| text.trim_start_matches(scheme));
    let value = quoted.or_else(|| word.split([' ', ';', '"', '\'']).next()).unwrap_or_default();
    // In `${NAME:-value}`, the default is what counts.
    let value = value.split_once(":-").map_or(value, |(_, default)| default);
    let looks_generated = value.split(|c: char| !c.is_ascii_alphanumeric()).any(|part| {
        part.len() >= 12 && part.contains(char::is_numeric) && part.contains(char::is_alphabetic)
    });
    let is_variable = !name.contains(char::is_lowercase)
        && !NO_SECRETS.iter().any(|end| name.ends_with(end))
        && (quoted.is_some() || !after.starts_with(' '));
    let is_path = value.starts_with(['~', '.']) || value.starts_with('/') && !looks_generated;
    let is_fixed = !value.starts_with(['$', '`'])
        && !is_path
        && (quoted.is_some() || !value.contains(['(', '[']));
    is_fixed && (looks_generated || is_variable && value.len() >= 8)
}

fn may_be_key(name: &str, extension: &str) -> bool {
    // Google names an account's key `PROJECT-0123456789ab.json`.
    let last_word = name.strip_suffix(".json").and_then(|stem| stem.rsplit('-').next());
    let is_numbered = last_word
        .is_some_and(|word| word.len() == 12 && word.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let hints = ["key", "secret", "cred", "account", "adminsdk", "private", "rsa", "ed25519"];
    is_numbered
        || matches!(extension, "" | "json" | "txt" | "asc")
            && hints.iter().any(|hint| name.contains(hint))
}

fn is_aws_cache(folder: &Path) -> bool {
    folder.ends_with(".aws/sso/cache") || folder.ends_with(".aws/cli/cache")
}

/// Whether a line of settings gives a secret's value, rather than where to get it.
fn sets_secret(line: &str) -> bool {
    let is_literal = |value: &str| {
        // In `${NAME:-value}`, the default is what counts.
        let value = value.split_once(":-").map_or(value, |(_, default)| default);
        !value.trim_start_matches([' ', '"', '\'']).starts_with(['$', '`'])
            && value.contains(char::is_alphanumeric)
    };
    let mut assignments =
        line.split_whitespace().chain([line]).filter_map(|text| text.split_once(['=', ':']));
    assignments.any(|(name, value)| names_secret(name) && is_literal(value))
        || url_password(line).is_some()
        || has_token(line)
}

fn names_secret(name: &str) -> bool {
    is_secret(name) || name.trim().to_ascii_lowercase().ends_with("_key")
}

fn url_password(line: &str) -> Option<&str> {
    let (login, _) = line.split_once("://")?.1.split('/').next()?.split_once('@')?;
    Some(login.split_once(':')?.1)
}

fn has_token(text: &str) -> bool {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    // A token has a digit or a capital, unlike a variable such as `npm_config_user_agent`.
    let is_mixed =
        |word: &&str| word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase());
    words.filter(is_mixed).any(is_token)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_is_judged_by_its_name_and_in_doubt_by_its_content() {
        let key = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3Bl\n";
        let account = "{\n\"private_key\": \"-----BEGIN PRIVATE KEY-----\\nb3Bl\"}";
        for (path, content, expected) in [
            ("app/.env.local", "A=1", true),
            ("prod.env", "A=1", true),
            (".env.example", "A=1", false),
            ("#.npmrc#", "x", true),
            ("terraform.tfstate.backup", "{}", true),
            ("id_ed25519", "x", true),
            (".ssh/id_ed25519.pub", "x", false),
            (".aws/credentials", "x", true),
            ("docs/credentials", "How to log in", false),
            ("tls.pem", key, true),
            ("tls.pem", "-----BEGIN CERTIFICATE-----\n", false),
            ("config/master.key", "0123abcd", true),
            ("deploy_key", key, true),
            ("deploy_key", "\u{feff}-----BEGIN PRIVATE KEY-----\r\nb3Bl\r\n", true),
            ("keys.js", key, false),
            ("shop-0123456789ab.json", account, true),
            (".envrc", "use nix\nexport TOKEN=$(pass show token)", false),
            (".envrc", "export A=1;export B=2 DB_PASSWORD=x", true),
            (".envrc", "PASSWORD=${PASSWORD:-x}", true),
            ("prod.auto.tfvars", "password = \"x\"", true),
            (".envrc", "export STRIPE_KEY='abc'", true),
            (".envrc", "export DB=postgres://me:pw@db/shop", true),
        ] {
            assert_eq!(is_secret_file(Path::new(path), || content.into()), expected, "{path}");
        }
    }

    #[test]
    fn script_is_secret_if_it_has_the_value_and_not_only_the_name() {
        for (line, expected) in [
            ("export API_KEY='correct-horse'", true),
            ("PGPASSWORD=correct-horse psql", true),
            ("DB=postgres://me:pw@db/shop exec app", true),
            ("curl -H 'Authorization: token ghp_0123456789abcdefghij'", true),
            ("export API_KEY=\"$(pass show api)\"", false),
            ("export TOKEN=${TOKEN_FROM_CALLER}", false),
            ("password = getpass()", false),
            ("login(token=arguments.token)", false),
            ("API_KEY = \"correct-horse\"", true),
            ("export PASSWORD=\"my long pass phrase\"", true),
            ("api_key=9f8e7d6c5b4a3f2e", true),
            ("curl -H \"Authorization: Bearer 9f8e7d6c5b4a3f2e\"", true),
            ("os.environ['API_KEY'] = 'correct-horse'", true),
            ("export MYSQL_PWD=correcthorse", true),
            ("API_TOKEN_PROD=abcdefghijklmnop", true),
            ("AWS_SECRET_ACCESS_KEY=/k3J9f8e7d6c5b4a3f2e", true),
            ("git clone https://$USER:$TOKEN@a.test/x", false),
            ("# Set it like http://user:pass@proxy", false),
            ("API_KEY = settings.api_key", false),
            ("SSH_AUTH_SOCK=/run/user/1000/keyring/ssh", false),
            ("TOKEN_FILE=~/.config/app/token", false),
            ("SESSION=development XDG_SESSION_TYPE=\"wayland\"", false),
            ("USE_AUTH=true", false),
            ("echo $npm_config_user_agent", false),
        ] {
            assert_eq!(is_script_with_secret(&format!("#!/bin/sh\n{line}\n")), expected, "{line}");
        }
    }
}
