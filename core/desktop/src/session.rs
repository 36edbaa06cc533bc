//! What runs in the sandbox, and the ways in to it.

use std::collections::BTreeMap;
use std::path::Path;

use hb_browser::Result;
use hb_control::Client;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use crate::{HEIGHT, WIDTH, broken};

const MAX_OUTPUT_BYTES: u64 = 8 << 20;

const READ_VIEWER: &str = r#"cd /usr/share/novnc && find -L core vendor -name '*.js' |
while read -r name; do printf '%s\0' "$name"; cat "$name"; printf '\0'; done"#;

pub struct Session {
    control: Box<dyn AsRef<Path> + Send + Sync>,
    display: u16,
}

impl Session {
    /// `control` is the supervisor's socket, and `taken` the sandbox's ports that lead to this machine.
    pub fn new(control: impl AsRef<Path> + Send + Sync + 'static, taken: &[u16]) -> Self {
        let is_free =
            |display: &u16| ![6000, 25900].iter().any(|it| taken.contains(&(it + display)));
        Self { control: Box::new(control), display: (10..5000).find(is_free).unwrap_or(10) }
    }

    /// The end of the supervisor's command line.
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
        env.iter().map(|it| format!("--env={it}")).chain(command.map(String::from)).collect()
    }

    pub(crate) fn x_port(&self) -> u16 {
        6000 + self.display
    }

    pub(crate) fn vnc_port(&self) -> u16 {
        25900 + self.display
    }

    pub(crate) async fn connect(
        &self,
        port: u16,
    ) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>> {
        self.client().await?.into_port(port).await.map_err(broken)
    }

    /// What a shell script prints. `arguments` reach it as `$1` and so on, never as code.
    pub(crate) async fn output(&self, script: &str, arguments: &[&str]) -> Result<String> {
        let argv = [&["sh", "-c", script, "sh"], arguments].concat();
        let process = self.client().await?.into_process(&argv).await.map_err(broken)?;
        let mut bytes = Vec::new();
        crate::x::in_time(process.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes)).await?;
        if bytes.len() as u64 > MAX_OUTPUT_BYTES {
            return Err(broken(format!("it gave over {} MiB", MAX_OUTPUT_BYTES >> 20)));
        }
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    pub(crate) async fn launch(&self, argv: &[&str]) -> Result<()> {
        self.output(r#"cd /downloads; "$@" </dev/null >&2 &"#, argv).await.map(drop)
    }

    pub(crate) async fn viewer(&self) -> Result<BTreeMap<String, String>> {
        let text = self.output(READ_VIEWER, &[]).await?;
        let mut parts = text.split('\0').map(String::from);
        Ok(std::iter::from_fn(|| parts.next().zip(parts.next())).collect())
    }

    async fn client(&self) -> Result<Client> {
        Client::connect((*self.control).as_ref()).await.map_err(broken)
    }
}
