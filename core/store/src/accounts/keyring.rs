//! The system's keyring, through libsecret's `secret-tool`.

use std::process::Stdio;
use std::time::Duration;

use hb_api::request::Environment;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// This is long because the keyring may prompt the user to unlock it.
const TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Keyring {
    /// The user's environment, which has the address of their session bus.
    pub(super) env: Environment,
}

impl Keyring {
    /// Returns whether there is a keyring, and it has stored the key.
    pub(super) async fn put(&self, id: &str, account: &str, key: &str) -> bool {
        self.run(&["store", &format!("--label=hb account {account}")], id, key).await.is_some()
    }

    pub(super) async fn get(&self, id: &str) -> Option<String> {
        self.run(&["lookup"], id, "").await
    }

    pub(super) async fn remove(&self, id: &str) {
        self.run(&["clear"], id, "").await;
    }

    async fn run(&self, arguments: &[&str], id: &str, input: &str) -> Option<String> {
        let mut command = Command::new("secret-tool");
        command.args(arguments).args(["--", "service", "hb", "key", id]).env_clear();
        // An MCP client passes on little of its environment, so this variable needs a default.
        command.env("XDG_RUNTIME_DIR", format!("/run/user/{}", rustix::process::getuid().as_raw()));
        command.envs(self.env.iter().cloned()).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut tool = command.spawn().ok()?;
        tool.stdin.take()?.write_all(input.as_bytes()).await.ok()?;
        let output = tokio::time::timeout(TIMEOUT, tool.wait_with_output()).await.ok()?.ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
    }
}
