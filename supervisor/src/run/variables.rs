//! The variables that the user gives a workload, and the placeholders that stand in for secrets.

use std::ffi::OsString;

use hb_policy::inert;
use hb_policy::mask::{is_secret, is_token};
use hb_proxy::Proxy;

use crate::failure::Failure;

/// What an SDK finds in place of its key. The proxy replaces it on the way out.
const PLACEHOLDER: &str = "hb-placeholder";

/// An `--env`.
#[derive(Clone)]
pub(crate) struct Variable {
    pub(crate) name: OsString,
    /// `None` passes on the value that hb has itself.
    pub(crate) value: Option<OsString>,
}

impl Variable {
    /// hb stores no secret.
    pub(crate) fn check_may_be_stored(&self) -> Result<(), Failure> {
        let name = self.name.to_string_lossy();
        let Some(value) = self.value.as_ref().map(|value| value.to_string_lossy()) else {
            return Ok(());
        };
        let has_login = value.split('/').nth(2).is_some_and(|host| host.contains('@'));
        if !(is_secret(&name) || name.ends_with("_KEY") || is_token(&value) || has_login) {
            return Ok(());
        }
        Err(Failure::new(
            format!("the value of --env {name:.100} looks like a secret, and hb stores none"),
            &format!("export it, and save the command with --env {name:.100}"),
        ))
    }

    fn resolve(&self) -> Result<(OsString, OsString), Failure> {
        let value =
            self.value.clone().or_else(|| std::env::var_os(&self.name)).ok_or_else(|| {
                Failure::new(
                    format!(
                        "--env cannot pass on {:.100}, which is not set",
                        self.name.to_string_lossy()
                    ),
                    "export it, or write --env NAME=value",
                )
            })?;
        Ok((self.name.clone(), value))
    }
}

/// The placeholders, and then the `given` variables.
///
/// Passing on a variable that has one of the proxy's secrets is most likely a habit from before
/// there was a proxy, and would defeat it. So is setting a placeholder's variable to the secret.
pub(super) fn with_placeholders(
    given: &[Variable],
    proxy: &Proxy,
) -> Result<Vec<(OsString, OsString)>, Failure> {
    let names: Vec<OsString> = proxy.placeholder_names().into_iter().map(Into::into).collect();
    let mut all: Vec<_> = names.iter().map(|name| (name.clone(), PLACEHOLDER.into())).collect();
    for variable in given {
        let (name, mut value) = variable.resolve()?;
        if (variable.value.is_none() || names.contains(&name))
            && proxy.has_secret(&value.to_string_lossy())
        {
            tracing::warn!(
                "${} has a secret that hb adds by itself, so the sandbox gets a placeholder",
                inert(&name.to_string_lossy())
            );
            value = PLACEHOLDER.into();
        }
        all.push((name, value));
    }
    Ok(all)
}
