//! Logins that the user has saved under a name.
//!
//! A login is too large for the system's keyring, so it is encrypted in a file and the keyring holds the key.

mod keyring;

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use aws_lc_rs::aead::{AES_256_GCM, Aad, Nonce, RandomizedNonceKey};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_api::account::{AccountInfo, Login, Protection};
use hb_api::request::Environment;
use hb_api::{Code, Fault, Result, clip, random_hex};
use serde::{Deserialize, Serialize};

use self::keyring::Keyring;
use crate::disk::replace_file;
use crate::home::{Home, check_name};

const VERSION: u32 = 1;
const MAX_BYTES: usize = 32 << 20;

pub struct Accounts {
    folder: PathBuf,
    keyring: Keyring,
}

/// The content of an account's file.
#[derive(Serialize, Deserialize)]
pub struct Account {
    version: u32,
    pub sites: BTreeSet<String>,
    saved: String,
    #[serde(flatten)]
    login: StoredLogin,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "store")]
enum StoredLogin {
    #[serde(rename = "file")]
    Plain { login: Login },
    /// `key` is the id of the key in the keyring. The other two are in Base64.
    #[serde(rename = "key-store")]
    Encrypted { key: String, nonce: String, sealed: String },
}

/// What to do with a login if no keyring is available.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WithoutKeyring {
    SaveUnencrypted,
    /// For a home folder inside the project, where the agent could read the file.
    Refuse,
}

impl StoredLogin {
    fn protection(&self) -> Protection {
        match self {
            Self::Plain { .. } => Protection::File,
            Self::Encrypted { .. } => Protection::KeyStore,
        }
    }
}

impl Accounts {
    /// `env` is the user's environment, which is needed to reach their keyring.
    pub fn new(home: &Home, env: Environment) -> Self {
        Self { folder: home.accounts(), keyring: Keyring { env } }
    }

    pub fn list(&self) -> Vec<AccountInfo> {
        let describe = |name: String| match self.read(&name) {
            Ok(Account { sites, saved, login, .. }) => {
                AccountInfo::Readable { name, sites, saved, store: login.protection() }
            }
            Err(fault) => {
                AccountInfo::Unreadable { name, sites: BTreeSet::new(), error: fault.message }
            }
        };
        self.names().into_iter().map(describe).collect()
    }

    /// Reads an account's file. This does not need the keyring.
    pub fn read(&self, name: &str) -> Result<Account> {
        let bytes = fs::read(self.path(name)?).map_err(|error| {
            if error.kind() != std::io::ErrorKind::NotFound {
                return Fault::system("read the account", error);
            }
            let names = self.names().join(", ");
            let message =
                format!("No account is saved as \"{name}\". The saved accounts are: [{names}].");
            let next =
                "Use `hb browser handover login`. The user can then log in, and save the login.";
            Fault::new(Code::Usage, message, next)
        })?;
        let account = serde_json::from_slice::<Account>(&bytes).ok();
        account.filter(|account| account.version == VERSION).ok_or_else(|| {
            let message = format!("The account \"{name}\" is damaged, or a newer hb has saved it.");
            Fault::new(Code::System, message, "Upgrade hb, or log in and save it again.")
        })
    }

    /// The account's login, decrypted if necessary.
    pub async fn unlock(&self, account: Account) -> Result<Login> {
        match account.login {
            StoredLogin::Plain { login } => Ok(login),
            StoredLogin::Encrypted { key, nonce, sealed } => {
                let key = self.keyring.get(&key).await;
                key.and_then(|key| decrypt(&key, &nonce, &sealed)).ok_or_else(|| {
                    let message = "The system's key store did not give the account's key.";
                    let next = "Ask the user to unlock the key store and run `hb ui`, or to save the login again.";
                    Fault::new(Code::System, message, next)
                })
            }
        }
    }

    /// Saves `login`, in place of any account of that name.
    pub async fn store(
        &self,
        name: &str,
        login: Login,
        fallback: WithoutKeyring,
    ) -> Result<Protection> {
        let path = self.path(name)?;
        let sites = login.sites();
        let plaintext = serde_json::to_vec(&login).unwrap_or_default();
        if sites.is_empty() || plaintext.len() > MAX_BYTES {
            let message = "The browser has no cookies and no storage, or over 32 MiB of them.";
            return Err(Fault::new(Code::Usage, message, "Log in first, and then save."));
        }
        let login = match (self.encrypt(name, plaintext).await, fallback) {
            (Some(encrypted), _) => encrypted,
            (None, WithoutKeyring::SaveUnencrypted) => StoredLogin::Plain { login },
            (None, WithoutKeyring::Refuse) => {
                let message = "No key store is available, and the account's file would be inside the project.";
                let next = "Install `secret-tool`, or set HB_HOME to a folder outside the project.";
                return Err(Fault::new(Code::Usage, message, next));
            }
        };
        let replaced = self.read(name);
        let saved = format!("{:.0}", jiff::Timestamp::now());
        let account = Account { version: VERSION, sites, saved, login };
        let json = serde_json::to_vec(&account)
            .map_err(|error| Fault::system("save the account", error))?;
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        created.map_err(|error| Fault::system("create the folder of accounts", error))?;
        replace_file(&path, &json)?;
        self.remove_key(replaced).await;
        Ok(account.login.protection())
    }

    /// Removes an account and its key.
    pub async fn forget(&self, name: &str) -> Result<()> {
        let account = self.read(name);
        fs::remove_file(self.path(name)?)
            .map_err(|error| Fault::system("remove the account", error))?;
        self.remove_key(account).await;
        Ok(())
    }

    /// Encrypts `bytes` with a new key. `None` if the keyring does not take the key.
    async fn encrypt(&self, name: &str, mut bytes: Vec<u8>) -> Option<StoredLogin> {
        let mut key = [0; 32];
        aws_lc_rs::rand::fill(&mut key).ok()?;
        let cipher = RandomizedNonceKey::new(&AES_256_GCM, &key).ok()?;
        let nonce = cipher.seal_in_place_append_tag(Aad::empty(), &mut bytes).ok()?;
        let [key, nonce, sealed] =
            [&key[..], nonce.as_ref(), &bytes].map(|bytes| BASE64_STANDARD.encode(bytes));
        let id = random_hex(16);
        let is_stored = self.keyring.put(&id, name, &key).await;
        is_stored.then_some(StoredLogin::Encrypted { key: id, nonce, sealed })
    }

    async fn remove_key(&self, account: Result<Account>) {
        if let Ok(Account { login: StoredLogin::Encrypted { key, .. }, .. }) = account {
            self.keyring.remove(&key).await;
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

/// All arguments are in Base64.
fn decrypt(key: &str, nonce: &str, ciphertext: &str) -> Option<Login> {
    let [key, nonce, ciphertext] =
        [key, nonce, ciphertext].map(|text| BASE64_STANDARD.decode(text).ok());
    let cipher = RandomizedNonceKey::new(&AES_256_GCM, &key?).ok()?;
    let nonce = Nonce::try_assume_unique_for_key(&nonce?).ok()?;
    serde_json::from_slice(cipher.open_in_place(nonce, Aad::empty(), &mut ciphertext?).ok()?).ok()
}
