//! The desktop session in the sandbox: the command that starts it, and access to its ports and its shell.

use std::collections::BTreeMap;
use std::path::Path;

use hb_api::Result;
use hb_control::Client;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use crate::error::{desktop_error, with_timeout};
use crate::screen::{HEIGHT, WIDTH};

const MAX_OUTPUT_BYTES: u64 = 8 << 20;

/// The X server and the VNC server listen on these ports plus the display's number.
const X_PORT_BASE: u16 = 6000;
const VNC_PORT_BASE: u16 = 25900;

/// Prints the path and the text of each of noVNC's modules, separated by NUL.
const READ_VIEWER: &str = r#"cd /usr/share/novnc && find -L core vendor -name '*.js' |
while read -r name; do printf '%s\0' "$name"; cat "$name"; printf '\0'; done"#;

pub struct Session {
    control: Box<dyn AsRef<Path> + Send + Sync>,
    display: u16,
}

impl Session {
    /// `control` is the supervisor's socket. `taken` has the sandbox's ports that are forwarded to the host.
    pub fn new(control: impl AsRef<Path> + Send + Sync + 'static, taken: &[u16]) -> Self {
        let is_free = |display: &u16| {
            ![X_PORT_BASE, VNC_PORT_BASE].iter().any(|base| taken.contains(&(base + display)))
        };
        Self { control: Box::new(control), display: (10..5000).find(is_free).unwrap_or(10) }
    }

    /// The last arguments of the supervisor, which start the session.
    pub fn arguments(&self) -> Vec<String> {
        let display = format!("DISPLAY=:{}", self.display);
        let env = [
            &display,
            "LANG=C.UTF-8",
            "XDG_RUNTIME_DIR=/tmp/session",
            "DBUS_SESSION_BUS_ADDRESS=unix:path=/tmp/session/bus",
            "GSETTINGS_BACKEND=memory",
            "NO_AT_BRIDGE=1",
            "GTK_IM_MODULE=fcitx",
            "QT_IM_MODULE=fcitx",
            "XMODIFIERS=@im=fcitx",
        ];
        let command = [
            "--",
            "sh",
            "-c",
            include_str!("guest/session.sh"),
            "hb-desktop",
            &self.display.to_string(),
            &self.vnc_port().to_string(),
            &format!("{WIDTH}x{HEIGHT}"),
            include_str!("guest/openbox.xml"),
            include_str!("guest/input-methods.ini"),
            include_str!("guest/chromium.json"),
        ];
        env.iter()
            .map(|variable| format!("--env={variable}"))
            .chain(command.map(String::from))
            .collect()
    }

    pub(crate) fn x_port(&self) -> u16 {
        X_PORT_BASE + self.display
    }

    pub(crate) fn vnc_port(&self) -> u16 {
        VNC_PORT_BASE + self.display
    }

    pub(crate) async fn connect(
        &self,
        port: u16,
    ) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>> {
        self.client().await?.into_port(port).await.map_err(desktop_error)
    }

    /// Runs a shell script in the sandbox, and returns its output. `arguments` reach it as `$1` and so on, never as code.
    pub(crate) async fn output(&self, script: &str, arguments: &[&str]) -> Result<String> {
        let argv = [&["sh", "-c", script, "sh"], arguments].concat();
        let process = self.client().await?.into_process(&argv).await.map_err(desktop_error)?;
        let mut bytes = Vec::new();
        with_timeout(process.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes)).await?;
        if bytes.len() as u64 > MAX_OUTPUT_BYTES {
            return Err(desktop_error(format!(
                "a command printed over {} MiB",
                MAX_OUTPUT_BYTES >> 20
            )));
        }
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// Starts an app in the background.
    pub(crate) async fn launch(&self, argv: &[&str]) -> Result<()> {
        self.output(r#"cd /downloads; "$@" </dev/null >&2 &"#, argv).await.map(drop)
    }

    pub(crate) async fn viewer(&self) -> Result<BTreeMap<String, String>> {
        let text = self.output(READ_VIEWER, &[]).await?;
        let mut parts = text.split('\0').map(String::from);
        Ok(std::iter::from_fn(|| parts.next().zip(parts.next())).collect())
    }

    async fn client(&self) -> Result<Client> {
        Client::connect((*self.control).as_ref()).await.map_err(desktop_error)
    }
}
