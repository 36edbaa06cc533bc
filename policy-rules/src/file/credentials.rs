//! Reads `[[secret]]` and `[parent]`, the parts of a policy that point to credentials.

use super::value::{Table, Value};
use crate::error::Diagnostic;
use crate::host::Authority;
use crate::inert::quoted;
use crate::method::is_http_token;
use crate::parent::Parent;
use crate::path::Pattern;
use crate::policy::Policy;
use crate::request::is_judged_header;
use crate::scheme::Scheme;
use crate::secret::{Secret, SecretSource};
use crate::site::Site;

const BASIC: &str = "Basic ";

/// Hop-by-hop headers, which the proxy sets or removes itself.
const CONNECTION_HEADERS: [&str; 8] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "upgrade",
];

pub(super) fn read(root: &Table<'_>, policy: &mut Policy) -> Result<(), Diagnostic> {
    let keys = ["site", "header", "prefix", "user", "env", "file", "paths", "placeholder"];
    for table in root.tables("secret", &keys)? {
        let secret = read_secret(&table)?;
        let site = Authority::new(secret.site.host.clone(), secret.port());
        if policy
            .own
            .entries_for(&site.host)
            .any(|entry| (!entry.inspect || entry.is_tcp()) && entry.covers_port(site.port))
        {
            return Err(table.require("site")?.error(
                "no header can be added for a site with `inspect = false` or under [[tcp]]",
                "remove that, or this secret",
            ));
        }
        let same = |other: &Secret| {
            let overlaps = |path| secret.paths.iter().any(|later| Pattern::includes(path, later));
            other.sets_header_of(&secret)
                && (other.paths.is_empty() || other.paths.iter().any(overlaps))
        };
        if policy.secrets.iter().any(same) {
            let message = "an earlier secret sets this header for this site";
            let place = table.get("header").map_or_else(|| table.require("site"), Ok)?;
            return Err(
                place.error(message, "remove one of the two, or give the first narrower `paths`")
            );
        }
        policy.secrets.push(secret);
    }
    if let Some(parent) = root.get("parent") {
        let keys = ["url", "user", "password_env", "password_file", "direct", "connect"];
        policy.parent = Some(read_parent(&parent.table(&keys)?)?);
    }
    Ok(())
}

fn read_secret(table: &Table<'_>) -> Result<Secret, Diagnostic> {
    let named = table.require("site")?;
    let site = Site::parse(named.string()?).map_err(|error| named.attach(error))?;
    if site.wildcard {
        return Err(named.error("a secret is for one host, not a wildcard", "name it in full"));
    }
    if site.port == Some(80) || named.string()?.trim().to_ascii_lowercase().starts_with("http:") {
        return Err(named.error("a secret is sent over HTTPS only", "name the site's HTTPS port"));
    }
    let user = table.get("user").map(read_user).transpose()?;
    let (header, prefix) = match (&user, table.get("prefix")) {
        (None, _) => read_header(table)?,
        (Some(_), None) if table.get("header").is_some() => (read_header(table)?.0, BASIC.into()),
        (Some(_), None) => ("authorization".into(), BASIC.into()),
        (Some(_), Some(prefix)) => {
            return Err(
                prefix.error("with `user`, the prefix is always \"Basic \"", "remove `prefix`")
            );
        }
    };
    let Some(source) = read_source(table, "env", "file")? else {
        let help = "add env = \"VARIABLE\" or file = \"PATH\"";
        return Err(named.error("this secret does not say where its value is", help));
    };
    let mut paths = Vec::new();
    if table.get("paths").is_some() {
        for path in table.non_empty_list("paths", "list some, or leave the key out for all")? {
            paths.push(Pattern::parse(path.string()?).map_err(|error| path.attach(error))?);
        }
    }
    let placeholder = table.get("placeholder").map(|name| read_variable(name, "placeholder"));
    let placeholder = placeholder.transpose()?;
    Ok(Secret { site, header, prefix, source, user, placeholder, preset: None, paths })
}

/// The header's name, and the prefix of its value.
fn read_header(table: &Table<'_>) -> Result<(String, String), Diagnostic> {
    let name = table.require("header")?;
    let header = name.string()?.trim().trim_end_matches(':').to_ascii_lowercase();
    if !is_http_token(&header) {
        let help = "write the name alone, as in header = \"Authorization\", prefix = \"Bearer \"";
        return Err(name.error("this is not a header's name", help));
    }
    if is_judged_header(&header) || CONNECTION_HEADERS.contains(&header.as_str()) {
        return Err(name.error(
            format!("{} says how a request is read, so no secret may set it", quoted(&header)),
            "use the header that the site takes its token in, such as Authorization",
        ));
    }
    let mut prefix = String::new();
    if let Some(value) = table.get("prefix") {
        prefix = value.string()?.trim_start().to_owned();
        if !prefix.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) {
            return Err(value.error("a prefix takes printable ASCII only", "retype it"));
        }
        // An authentication scheme is always followed by a space, which is easy to forget.
        if header == "authorization" && prefix.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            prefix += if prefix.is_empty() { "" } else { " " };
        }
    }
    Ok((header, prefix))
}

fn read_parent(table: &Table<'_>) -> Result<Parent, Diagnostic> {
    const FORM: &str = "write it like \"http://proxy.example.com:3128\"";
    let url = table.require("url")?;
    let text = url.string()?.trim();
    if text.contains('@') {
        let help = "take it out, and give `user` with `password_env` or `password_file`";
        return Err(url.error("this URL has a password in it", help));
    }
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
    let scheme = Scheme::parse(scheme)
        .map_err(|_| url.error("a parent must be an HTTP or HTTPS proxy", FORM))?;
    let site = Authority::parse(rest.trim_end_matches('/'), Some(scheme.default_port()))
        .map_err(|_| url.error("this is not the host and port of a proxy", FORM))?;
    let login = match (table.get("user"), read_source(table, "password_env", "password_file")?) {
        (None, None) => None,
        (Some(user), None) => {
            return Err(
                user.error("this user has no password", "add password_env or password_file")
            );
        }
        (_, Some(password)) => Some((read_user(table.require("user")?)?, password)),
    };
    let mut direct = Vec::new();
    for site in table.list("direct")? {
        direct.push(Site::parse(site.string()?).map_err(|error| site.attach(error))?);
    }
    let connect = table.get("connect").map(|way| way.choice(&[("address", false), ("name", true)]));
    Ok(Parent { scheme, site, login, judges_names: connect.transpose()?.unwrap_or(false), direct })
}

fn read_user(value: Value<'_>) -> Result<String, Diagnostic> {
    let user = value.string()?.trim();
    if user.contains(|character: char| character == ':' || character.is_control()) {
        let help = "write the name alone. A backslash needs single quotes: 'CORP\\name'";
        return Err(value.error("a user's name cannot have a colon or a control character", help));
    }
    Ok(user.into())
}

fn read_variable(variable: Value<'_>, key: &str) -> Result<String, Diagnostic> {
    let name = variable.string()?.trim().trim_matches(['$', '{', '}']);
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    if name.is_empty() || !name.bytes().all(legal) {
        let help = "give the name of an environment variable, not its value";
        return Err(variable.error(format!("`{key}` is not a variable's name"), help));
    }
    Ok(name.into())
}

fn read_source<'a>(
    table: &Table<'a>,
    env: &'a str,
    file: &'a str,
) -> Result<Option<SecretSource>, Diagnostic> {
    match (table.get(env), table.get(file)) {
        (Some(_), Some(second)) => {
            Err(second.error(format!("both `{env}` and `{file}` are given"), "keep one"))
        }
        (Some(variable), None) => Ok(Some(SecretSource::Env(read_variable(variable, env)?))),
        (None, Some(path)) => Ok(Some(SecretSource::File(path.string()?.trim().into()))),
        (None, None) => Ok(None),
    }
}
