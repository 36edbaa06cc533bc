//! Logins that the person has saved under a name. A login is too large for a key store, so that holds its file's key.

mod key_store;

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use aws_lc_rs::aead::{AES_256_GCM, Aad, Nonce, RandomizedNonceKey};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_browser::{Code, Fault, Login, Result, clip};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::key_store::KeyStore;
use crate::home::{Home, check_name, replace_file};
use crate::random_hex;
use crate::wire::Environment;

const VERSION: u32 = 1;
const MAX_BYTES: usize = 32 << 20;

pub(crate) struct Accounts {
    folder: PathBuf,
    /// The person's, which leads to their key store.
    env: Environment,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Account {
    version: u32,
    pub(crate) sites: BTreeSet<String>,
    saved: String,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "store", rename_all = "kebab-case")]
enum Content {
    File { login: Login },
    KeyStore { key: String, nonce: String, sealed: String },
}

impl Accounts {
    pub(crate) fn new(home: &Home, env: Environment) -> Self {
        Self { folder: home.path().join("accounts"), env }
    }

    /// All that may be shown of each.
    pub(crate) fn list(&self) -> Vec<Value> {
        let describe = |name: String| match self.read(&name) {
            Ok(Account { sites, saved, content, .. }) => {
                let store =
                    if matches!(content, Content::File { .. }) { "file" } else { "key-store" };
                json!({ "name": name, "sites": sites, "saved": saved, "store": store })
            }
            Err(fault) => json!({ "name": name, "sites": [], "error": fault.message }),
        };
        self.names().into_iter().map(describe).collect()
    }

    pub(crate) fn read(&self, name: &str) -> Result<Account> {
        let bytes = fs::read(self.path(name)?).map_err(|error| {
            if error.kind() != std::io::ErrorKind::NotFound {
                return Fault::system("read the account", error);
            }
            let message = format!(
                "No account is saved as \"{name}\". Saved are: [{}].",
                self.names().join(", ")
            );
            Fault::new(
                Code::Usage,
                message,
                "Use `hb browser handover login`. The person can then log in, and save that.",
            )
        })?;
        let account =
            serde_json::from_slice::<Account>(&bytes).ok().filter(|it| it.version == VERSION);
        account.ok_or_else(|| {
            let message = format!("The account \"{name}\" is damaged, or a newer hb has saved it.");
            Fault::new(Code::System, message, "Upgrade hb, or log in and save it again.")
        })
    }

    pub(crate) async fn unlock(&self, account: Account) -> Result<Login> {
        let (key, nonce, sealed) = match account.content {
            Content::File { login } => return Ok(login),
            Content::KeyStore { key, nonce, sealed } => {
                (KeyStore(&self.env).get(&key).await, nonce, sealed)
            }
        };
        let opening = || {
            let [key, nonce, sealed] =
                [key?, nonce, sealed].map(|it| BASE64_STANDARD.decode(it).ok());
            let (key, mut sealed) = (RandomizedNonceKey::new(&AES_256_GCM, &key?).ok()?, sealed?);
            let nonce = Nonce::try_assume_unique_for_key(&nonce?).ok()?;
            serde_json::from_slice(key.open_in_place(nonce, Aad::empty(), &mut sealed).ok()?).ok()
        };
        opening().ok_or_else(|| {
            let next = "Ask the person to unlock the key store and run `hb ui`, or to save the login again.";
            Fault::new(Code::System, "The system's key store did not give the account's key.", next)
        })
    }

    /// Saves `login` in place of any of that name. With `may_be_plain`, it does so without a key store too.
    pub(crate) async fn save(&self, name: &str, login: Login, may_be_plain: bool) -> Result<Value> {
        let (path, sites) = (self.path(name)?, login.sites());
        let bytes = serde_json::to_vec(&login).unwrap_or_default();
        if sites.is_empty() || bytes.len() > MAX_BYTES {
            let message =
                "The browser has no cookies and no local storage, or over 32 MiB of them.";
            return Err(Fault::new(Code::Usage, message, "Log in first, and then save."));
        }
        let (content, store) = match self.seal(name, bytes).await {
            Some(content) => (content, "key-store"),
            None if may_be_plain => (Content::File { login }, "file"),
            None => {
                let message =
                    "No key store answers, and the account's file would lie inside the project.";
                return Err(Fault::new(
                    Code::Usage,
                    message,
                    "Install `secret-tool`, or set HB_HOME to a folder outside it.",
                ));
            }
        };
        let (earlier, saved) = (self.read(name), format!("{:.0}", jiff::Timestamp::now()));
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        made.map_err(|error| Fault::system("make the folder of accounts", error))?;
        replace_file(
            &path,
            json!(Account { version: VERSION, sites, saved, content }).to_string().as_bytes(),
        )?;
        self.remove_key(earlier).await;
        Ok(json!({ "store": store }))
    }

    pub(crate) async fn forget(&self, name: &str) -> Result<()> {
        let account = self.read(name);
        fs::remove_file(self.path(name)?)
            .map_err(|error| Fault::system("remove the account", error))?;
        self.remove_key(account).await;
        Ok(())
    }

    async fn seal(&self, name: &str, mut bytes: Vec<u8>) -> Option<Content> {
        let (id, mut key) = (random_hex(16), [0; 32]);
        aws_lc_rs::rand::fill(&mut key).ok()?;
        let sealing = RandomizedNonceKey::new(&AES_256_GCM, &key).ok()?;
        let nonce = sealing.seal_in_place_append_tag(Aad::empty(), &mut bytes).ok()?;
        let [key, nonce, sealed] =
            [&key[..], nonce.as_ref(), &bytes].map(|it| BASE64_STANDARD.encode(it));
        KeyStore(&self.env).put(&id, name, &key).await.then_some(Content::KeyStore {
            key: id,
            nonce,
            sealed,
        })
    }

    async fn remove_key(&self, account: Result<Account>) {
        if let Ok(Account { content: Content::KeyStore { key, .. }, .. }) = account {
            KeyStore(&self.env).remove(&key).await;
        }
    }

    fn names(&self) -> Vec<String> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let name =
            |file: fs::DirEntry| Some(clip(file.file_name().to_str()?.strip_suffix(".json")?, 64));
        Vec::from_iter(files.filter_map(name).collect::<BTreeSet<_>>())
    }

    fn path(&self, name: &str) -> Result<PathBuf> {
        check_name(name, "an account").map(|()| self.folder.join(format!("{name}.json")))
    }
}
