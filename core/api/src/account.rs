//! Logins that the user has saved under a name.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;
use url::Url;

use crate::escape::clip;

/// A browser's cookies, and the storage of its open tabs. It has no `Debug`, so that it cannot be logged.
#[derive(Default, Serialize, Deserialize)]
pub struct Login {
    /// The cookies as the DevTools protocol gives them. Unknown fields are kept, since the browser gets them back.
    pub cookies: Vec<Value>,
    /// The local storage of each origin, as a list of key-value pairs.
    pub storage: BTreeMap<String, Value>,
    /// The IndexedDB databases of each origin, each as the JSON that the browser's script reads back.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub databases: BTreeMap<String, Vec<String>>,
}

impl Login {
    /// The origins for which there is local storage or a database.
    pub fn origins(&self) -> BTreeSet<&String> {
        self.storage.keys().chain(self.databases.keys()).collect()
    }

    /// The sites for which there is a cookie or storage.
    pub fn sites(&self) -> BTreeSet<String> {
        let domains = self.cookies.iter().map(|cookie| {
            let domain = cookie.get("domain").and_then(Value::as_str).unwrap_or_default();
            domain.trim_start_matches('.').to_owned()
        });
        let host = |origin: &String| Some(Url::parse(origin).ok()?.host()?.to_string());
        domains
            .chain(self.origins().into_iter().filter_map(host))
            .map(|site| clip(&site, 253))
            .collect()
    }
}

/// How a saved login is protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum Protection {
    /// Only by the permissions of its file.
    File,
    /// It is encrypted, and the system's keyring holds the key.
    KeyStore,
}

/// What may be shown of a saved account.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
#[serde(untagged)]
pub enum AccountInfo {
    Readable { name: String, sites: BTreeSet<String>, saved: String, store: Protection },
    Unreadable { name: String, sites: BTreeSet<String>, error: String },
}
