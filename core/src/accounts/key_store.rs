//! The system's key store, through libsecret's `secret-tool`.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::wire::Environment;

/// The store may ask the person to unlock it.
const TO_UNLOCK: Duration = Duration::from_secs(120);

pub(super) struct KeyStore<'a>(pub(super) &'a Environment);

impl KeyStore<'_> {
    /// Says whether there is a store, and it now has the key.
    pub(super) async fn put(&self, id: &str, name: &str, key: &str) -> bool {
        self.ask(&["store", &format!("--label=hb account {name}")], id, key).await.is_some()
    }

    pub(super) async fn get(&self, id: &str) -> Option<String> {
        self.ask(&["lookup"], id, "").await
    }

    pub(super) async fn remove(&self, id: &str) {
        self.ask(&["clear"], id, "").await;
    }

    async fn ask(&self, words: &[&str], id: &str, input: &str) -> Option<String> {
        let mut command = Command::new("secret-tool");
        command.args(words).args(["--", "service", "hb", "key", id]).env_clear();
        // An MCP client passes on little of its environment.
        command.env("XDG_RUNTIME_DIR", format!("/run/user/{}", rustix::process::getuid().as_raw()));
        command.envs(self.0.iter().cloned()).kill_on_drop(true);
        let mut tool = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        tool.stdin.take()?.write_all(input.as_bytes()).await.ok()?;
        let output = tokio::time::timeout(TO_UNLOCK, tool.wait_with_output()).await.ok()?.ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
    }
}
