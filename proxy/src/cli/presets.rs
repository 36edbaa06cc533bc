//! `hb-proxy presets`.

use std::process::ExitCode;

use hb_policy::{preset_names, preset_text};

use super::print;
use crate::error::Error;

#[derive(clap::Args)]
pub(super) struct Presets {
    /// The preset to print in full. "SITE" in it stands for the site that you name, or for the service's own
    name: Option<String>,
}

impl Presets {
    pub(super) fn run(self) -> Result<ExitCode, Error> {
        let text_of = |name| {
            preset_text(name).map_err(|error| Error::Policy { place: "presets".into(), error })
        };
        match &self.name {
            Some(name) => print(text_of(name)?.trim_end())?,
            None => {
                for name in preset_names() {
                    let comment = text_of(name)?.lines().map_while(|line| line.strip_prefix("# "));
                    print(format!("{name:10} {}", comment.collect::<Vec<_>>().join(" ")))?;
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
