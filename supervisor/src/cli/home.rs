//! `hb-supervisor home`.

use hb_policy::inert;

use super::{print, print_json};
use crate::failure::Failure;
use crate::home;
use crate::named::parse_name;

#[derive(clap::Subcommand)]
pub(super) enum HomeCommand {
    /// List the homes, each with its project
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a home, and all that is in it
    Remove {
        /// The name that --home gave it
        #[arg(value_parser = parse_name)]
        name: String,
    },
}

impl HomeCommand {
    pub(super) async fn run(self) -> Result<u8, Failure> {
        match self {
            Self::List { json: true } => print_json(&serde_json::json!({ "homes": home::list()? })),
            Self::List { json: false } => match home::list()?.as_slice() {
                [] => print("There is no home. `run --home NAME` makes one.\n"),
                homes => homes
                    .iter()
                    .for_each(|home| print(&format!("{}  {}\n", home.name, inert(&home.project)))),
            },
            Self::Remove { name } => home::remove(&name)?,
        }
        Ok(0)
    }
}
