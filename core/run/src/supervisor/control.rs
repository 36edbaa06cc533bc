//! Calls on a run's control socket.

use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_api::step::HoldDetail;
use hb_api::{Code, Fault, Result, clip};
use hb_control::{Client, Encoding, Error, Scope};
use hb_store::disk::{SocketPath, replace_file};
use hb_store::narrowing;
use hb_store::supervisors::CONTROL_SOCKET;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::sleep;

use crate::info::RunInfo;

const CONNECT_INTERVAL: Duration = Duration::from_millis(5);

const MAX_DETAIL_CHARS: usize = 1 << 20;

/// The way to a run's control socket. Each call makes a connection of its own.
#[derive(Clone)]
pub struct Control {
    folder: PathBuf,
}

impl Control {
    pub(crate) fn of(info: &RunInfo) -> Self {
        Self { folder: info.folder() }
    }

    pub(super) fn socket_path(&self) -> std::io::Result<SocketPath> {
        SocketPath::to(&self.folder.join(CONTROL_SOCKET))
    }

    pub async fn connect(&self) -> Result<Client, Error> {
        Client::connect(&self.socket_path()?).await
    }

    /// Waits for a supervisor that is starting. It never gives up.
    pub(crate) async fn connect_when_up(&self) -> Client {
        loop {
            if let Ok(client) = self.connect().await {
                return client;
            }
            sleep(CONNECT_INTERVAL).await;
        }
    }

    /// The stdio of a shell script in the sandbox. `arguments` reach it as `$1` and so on, never as code.
    pub(crate) async fn exec(
        &self,
        script: &str,
        arguments: &[&str],
    ) -> Result<impl AsyncRead + AsyncWrite + Unpin + use<>> {
        let argv = [&["sh", "-c", script, "sh"], arguments].concat();
        let started = async { self.connect().await?.into_process(&argv).await };
        started.await.map_err(|error| Fault::system("run a command in the sandbox", error))
    }

    /// Answers holds of the proxy in the name of `approver`. It fails only if all of them have ended.
    pub async fn answer_holds(
        &self,
        approver: &str,
        ids: &[String],
        allow: bool,
        scope: Option<Scope>,
    ) -> Result<()> {
        let mut client = self.connect().await.map_err(hold_is_gone)?;
        let mut last_error = None;
        let mut has_answered = false;
        for id in ids {
            match client.answer_as(approver, id, allow, scope).await {
                Ok(()) => has_answered = true,
                Err(error) => last_error = Some(error),
            }
        }
        last_error.filter(|_| !has_answered).map_or(Ok(()), |error| Err(hold_is_gone(error)))
    }

    /// Has the page's next write of a withheld shape put before the user.
    pub async fn ask_about_withheld(&self, id: &str) -> Result<()> {
        async { self.connect().await?.ask(id).await }.await.map_err(|error| match error {
            Error::Refused(_) => {
                let message =
                    format!("No write \"{}\" has been withheld in this run.", clip(id, 40));
                Fault::new(
                    Code::Usage,
                    message,
                    "Give an id from `withheld` in a result, such as w1.",
                )
            }
            error => Fault::system("reach the run's proxy", error),
        })
    }

    /// The whole of a held request, unmasked.
    pub async fn detail(&self, id: &str) -> Result<HoldDetail> {
        let detail = async { self.connect().await?.detail(id).await };
        let detail = detail.await.map_err(hold_is_gone)?;
        let body = match (detail.decoded, detail.encoding) {
            (Some(text), _) => text,
            (None, Encoding::Utf8) => detail.body,
            (None, Encoding::Base64) => {
                BASE64_STANDARD.decode(&detail.body).map_or(detail.body, |bytes| readable(&bytes))
            }
        };
        let shown: String = body.chars().take(MAX_DETAIL_CHARS).collect();
        Ok(HoldDetail {
            url: detail.url.into(),
            headers: detail
                .headers
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            cut: shown.len() < body.len(),
            body: shown.into(),
        })
    }

    /// Replaces the narrowing policy of a sandbox that was started with one.
    pub async fn narrow(&self, policy: &str) -> Result<()> {
        self.write_narrowing(policy)?;
        async { self.connect().await?.reload().await }.await.map_err(|error| {
            let message = format!("Cannot narrow the policy: {}", clip(&error.to_string(), 300));
            Fault::new(Code::BadPolicy, message, "If the policy has just changed, try again.")
        })
    }

    pub(super) fn write_narrowing(&self, policy: &str) -> Result<()> {
        replace_file(&self.folder.join(narrowing::FILE_NAME), policy.as_bytes())
    }
}

/// Escapes only the bytes that are not UTF-8, since a form with a file in it still has text to read.
fn readable(bytes: &[u8]) -> String {
    let enough = bytes.get(..4 * MAX_DETAIL_CHARS + 4).unwrap_or(bytes);
    enough
        .utf8_chunks()
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
        .collect()
}

fn hold_is_gone(error: Error) -> Fault {
    Fault::new(Code::NoRun, format!("That did not count: {error}."), "See what waits now.")
}
