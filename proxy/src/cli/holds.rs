//! `hb-proxy holds`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use hb_control::Client;
use hb_prompt::{Terminal, Until, attend, card};

use reqwest::Url;
use tokio::net::UnixStream;

use super::print;
use super::remote::Replicas;
use crate::error::Error;
use crate::http::client::parse_url;
use crate::tenant::{MAX_SECRET_BYTES, read_credentials};

#[derive(clap::Args)]
pub(super) struct HoldsCommand {
    /// The control socket of the proxy or supervisor
    #[arg(long, value_name = "PATH", required_unless_present = "url", conflicts_with = "url")]
    control: Option<PathBuf>,
    /// The --approvals-url of a proxy, instead. Repeat it for each replica
    #[arg(long, value_name = "URL", value_parser = parse_url, requires = "token_file")]
    url: Vec<Url>,
    /// The file that has your token for that proxy
    #[arg(long, value_name = "FILE", requires = "url")]
    token_file: Option<PathBuf>,
    /// Also trust the CA certificates in this file for it
    #[arg(long, value_name = "FILE", requires = "url")]
    ca: Option<PathBuf>,
    /// Keep asking about new holds until the proxy stops
    #[arg(long, conflicts_with = "json")]
    follow: bool,
    /// Only list the holds, as JSON
    #[arg(long)]
    json: bool,
}

impl HoldsCommand {
    pub(super) async fn run(self) -> Result<ExitCode, Error> {
        if let Some(path) = &self.control {
            let failed = |error| super::control_error(path, &error);
            return self.attend(Client::connect(path).await.map_err(failed)?, failed).await;
        }
        let token = self.token_file.iter().map(|file| read_credentials(file, MAX_SECRET_BYTES));
        let token: String = token.collect::<Result<_, _>>()?;
        let replicas = Replicas::new(&self.url, token.trim(), self.ca.as_deref())?;
        let failed = |error: hb_control::Error| Error::system(error, "try again");
        let (ours, theirs) = UnixStream::pair().map_err(|error| failed(error.into()))?;
        // When a replica fails, that is the cause to report, and not the end of the prompt's socket.
        tokio::select! {
            biased;
            Err(error) = replicas.serve(theirs) => Err(error),
            result = self.attend(ours.into(), failed) => result,
        }
    }

    async fn attend(
        &self,
        mut client: Client,
        failed: impl Fn(hb_control::Error) -> Error + Copy,
    ) -> Result<ExitCode, Error> {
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
