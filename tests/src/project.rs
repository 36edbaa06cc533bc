//! A user's folder: a policy, a state folder, and a shop to reach.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Certificate, Control, Shop};

pub struct Project {
    folder: TempDir,
    pub shop: Shop,
}

impl Project {
    /// Flags that name the project's files, and give the shop's names their address.
    pub const FLAGS: [&str; 10] = [
        "--policy",
        "hb-policy.toml",
        "--state",
        "state",
        "--upstream-ca",
        "shop-ca.pem",
        "--resolve",
        "shop.test=127.0.0.1",
        "--resolve",
        "intranet.test=127.0.0.1",
    ];

    /// The shop is read-only. So is `intranet.test`, the same server, but its address is not opened.
    pub const READ_ONLY: &str = "read_only = [SHOP, INTRANET]\nOPEN_SHOP";

    pub fn new(policy: &str) -> Self {
        Self::with_shop(policy, Shop::start(Certificate::Good))
    }

    pub fn with_shop(policy: &str, shop: Shop) -> Self {
        let project =
            Self { folder: tempfile::Builder::new().prefix("hb-").tempdir().unwrap(), shop };
        fs::set_permissions(project.folder(), Permissions::from_mode(0o755)).unwrap();
        project.write("shop-ca.pem", &project.shop.ca_pem);
        project.set_policy(policy);
        project
    }

    pub fn set_policy(&self, policy: &str) {
        self.write("hb-policy.toml", &self.expand(policy));
    }

    /// The text of a policy. `SHOP` and `INTRANET` stand for those sites on both of the shop's ports,
    /// `OPEN_SHOP` for the tables that open the shop's address, `PORT` for its plain port and `TLS`
    /// for the other.
    pub fn expand(&self, policy: &str) -> String {
        let ports = [self.shop.tls_port, self.shop.plain_port];
        let sites = |host: &str| ports.map(|port| format!("\"{host}:{port}\""));
        let open = sites("shop.test")
            .map(|site| format!("[[private]]\nsite = {site}\naddresses = [\"127.0.0.1\"]\n"));
        policy
            .replace("OPEN_SHOP", &open.concat())
            .replace("SHOP", &sites("shop.test").join(", "))
            .replace("INTRANET", &sites("intranet.test").join(", "))
            .replace("TLS", &self.shop.tls_port.to_string())
            .replace("PORT", &self.shop.plain_port.to_string())
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(0o644)).unwrap();
    }

    /// `program`, in this folder, with no proxy and no state of the user who runs the tests.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(self.folder())
            .env("HB_HOME", self.path("home"))
            .env("no_proxy", "")
            .env("NO_PROXY", "");
        command
    }

    /// A client of the socket that `--control control.sock` makes.
    pub fn control(&self) -> Control {
        Control::connect(&self.path("control.sock"))
    }

    /// The last line of `serve`'s log, once that is an `event`.
    pub fn last_audit_line(&self, event: &str) -> Value {
        crate::eventually(event, || {
            self.audit("state/audit.jsonl").pop().filter(|line| line["event"] == event)
        })
    }

    /// The lines of an audit log, but for those that name the policy.
    pub fn audit(&self, path: impl AsRef<Path>) -> Vec<Value> {
        let text = fs::read_to_string(self.folder().join(path)).unwrap();
        let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter(|line| line.get("policy_sha256").is_none()).collect()
    }
}
