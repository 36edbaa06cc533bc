//! `hb-proxy init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use super::{PolicyFile, location, print};
use crate::error::Error;

#[derive(clap::Args)]
pub(super) struct Init {
    #[command(flatten)]
    file: PolicyFile,
    /// Print the file's name as JSON
    #[arg(long)]
    json: bool,
}

impl Init {
    pub(super) fn run(self) -> Result<ExitCode, Error> {
        let path = self.file.path();
        let name = location(self.file.path(), None);
        let written = File::create_new(path)
            .and_then(|mut file| file.write_all(hb_policy::STARTER.as_bytes()));
        written.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                Error::usage(format!("{name} exists, and was left as it is"), "name another file")
            }
            _ => Error::file("write", path, error, "--policy"),
        })?;
        if self.json {
            print(serde_json::json!({ "file": path.to_string_lossy() }))?;
        } else {
            print(format!(
                "Wrote {name}. Edit it, check it with `hb-proxy lint`, and accept it with `hb policy trust`. hb-proxy and hb-supervisor take it with --policy."
            ))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
