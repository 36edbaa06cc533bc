//! `hb-proxy holds`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use hb_control::Client;
use hb_prompt::{Terminal, Until, attend, card};

use super::print;
use crate::error::Error;

#[derive(clap::Args)]
pub(super) struct HoldsCommand {
    /// The control socket of the proxy or supervisor
    #[arg(long, value_name = "PATH")]
    control: PathBuf,
    /// Keep asking about new holds until the proxy stops
    #[arg(long, conflicts_with = "json")]
    follow: bool,
    /// Only list the holds, as JSON
    #[arg(long)]
    json: bool,
}

impl HoldsCommand {
    pub(super) async fn run(self) -> Result<ExitCode, Error> {
        let failed = |error| super::control_error(&self.control, &error);
        let mut client = Client::connect(&self.control).await.map_err(failed)?;
        let holds = client.holds().await.map_err(failed)?;
        let terminal = std::io::stdin().is_terminal().then(Terminal::open).flatten();
        match terminal {
            _ if self.json => print(serde_json::json!({ "holds": holds }))?,
            None if self.follow => {
                return Err(Error::usage("--follow needs a terminal", "run it at one"));
            }
            _ if holds.is_empty() && !self.follow => print("Nothing is waiting.")?,
            Some(terminal) => {
                let until = if self.follow { Until::Closed } else { Until::Done };
                attend(client, &terminal, until).await.map_err(failed)?;
            }
            None => {
                holds.iter().try_for_each(|hold| print(card(hold, 100)))?;
                tracing::info!("to answer, run this command at a terminal");
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
