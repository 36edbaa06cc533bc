//! The person's own settings, in `settings.toml`. No project can change them.

use std::io::{ErrorKind, Read};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use hb_browser::{Code, Fault, Result, clip};
use serde::Deserialize;

use crate::home::Home;

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    version: u32,
    pub(crate) backend: Backend,
    pub(crate) resolve: Vec<String>,
    pub(crate) upstream_ca: Option<PathBuf>,
    pub(crate) max_runs: NonZeroU16,
    run_idle_seconds: NonZeroU32,
    daemon_idle_seconds: NonZeroU32,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Backend {
    Auto,
    Bubblewrap,
    Docker,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            version: VERSION,
            backend: Backend::Auto,
            resolve: Vec::new(),
            upstream_ca: None,
            max_runs: NonZeroU16::MIN.saturating_add(7),
            run_idle_seconds: NonZeroU32::MIN.saturating_add(1799),
            daemon_idle_seconds: NonZeroU32::MIN.saturating_add(59),
        }
    }
}

impl Settings {
    pub(crate) fn load(home: &Home) -> Result<Self> {
        let (path, mut bytes) = (home.path().join("settings.toml"), Vec::new());
        let bad = |why: &str, next| {
            let message = format!("Cannot use {}: {}.", path.display(), clip(why, 300));
            Fault::new(Code::Usage, message, next)
        };
        match std::fs::File::open(&path).and_then(|it| it.take(MAX_BYTES).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            Err(error) => return Err(bad(&error.to_string(), "Check its permissions.")),
            Ok(size) if size as u64 == MAX_BYTES => {
                return Err(bad("it is over 1 MiB", "Shorten it."));
            }
            Ok(_) => {}
        }
        let text = hb_policy::saved_text(&bytes)
            .ok_or_else(|| bad("it is not text", "Save it as UTF-8."))?;
        let mut settings: Self = toml::from_str(&text).map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            let why = format!("line {}: {}", before.split('\n').count(), error.message());
            bad(&why, "Mend that line. The file is TOML, with plain quotes round text.")
        })?;
        if settings.version != VERSION {
            return Err(bad("this hb reads only version 1 of its format", "Upgrade hb."));
        }
        settings.upstream_ca = settings.upstream_ca.map(|file| match file.strip_prefix("~") {
            Ok(rest) => std::env::home_dir().unwrap_or_default().join(rest),
            Err(_) => home.path().join(file),
        });
        Ok(settings)
    }

    pub(crate) fn run_idle(&self) -> Duration {
        Duration::from_secs(self.run_idle_seconds.get().into())
    }

    pub(crate) fn daemon_idle(&self) -> Duration {
        Duration::from_secs(self.daemon_idle_seconds.get().into())
    }
}
