//! `hb op schedule`.

mod systemd;

use std::process::ExitCode;

use clap::Subcommand;
use hb_api::daemon::ScheduleList;
use hb_api::request::schedule::{ScheduleDraft, ScheduleRequest};
use hb_api::routine::ScheduleProposal;
use hb_api::{Message, Result};
use hb_store::home::Home;
use hb_store::project;
use jiff::tz::TimeZone;

use super::routine::{locale_language, parse_input};
use crate::client;
use crate::output::Format;
use crate::prompt::{self, Prompt};

#[derive(Subcommand)]
pub(crate) enum ScheduleCommand {
    /// Review a routine's sites and writes, and approve a schedule, at a terminal. It replaces the routine's earlier schedule
    #[command(group = clap::ArgGroup::new("time").required(true).args(["at", "every"]))]
    Add {
        /// The routine
        name: String,
        /// A time of day, such as 09:00
        #[arg(long, value_name = "TIME")]
        at: Option<String>,
        /// Such as mon,thu or mon-fri. The default is every day
        #[arg(long, value_name = "DAYS", conflicts_with = "every")]
        on: Option<String>,
        /// Such as Asia/Tokyo. The default is this machine's time zone
        #[arg(long, value_name = "NAME", conflicts_with = "every")]
        zone: Option<String>,
        /// An interval, such as 30m or 6h
        #[arg(long, value_name = "SPAN")]
        every: Option<String>,
        /// Use this value instead of the recorded one
        #[arg(long = "input", short, value_name = "NAME=VALUE", value_parser = parse_input)]
        inputs: Vec<(String, String)>,
    },
    /// Approve a paused schedule again, for the routine as it is now, at a terminal
    Resume {
        /// The routine
        name: String,
    },
    /// List the schedules, each with its next time or why it is paused
    List,
    /// Pause a schedule
    Pause {
        /// The routine
        name: String,
    },
    /// Remove a schedule. The routine stays
    Remove {
        /// The routine
        name: String,
    },
    /// Print a systemd user unit that starts hb's daemon at each login
    Unit {
        /// Write it to your systemd user folder
        #[arg(long)]
        install: bool,
    },
}

pub(crate) async fn run(command: ScheduleCommand, format: &Format) -> Result<ExitCode> {
    let message = match command {
        ScheduleCommand::List => {
            return Ok(
                format.print_ok(client::schedule::<ScheduleList>(ScheduleRequest::List).await?)
            );
        }
        ScheduleCommand::Unit { install: true } => return Ok(format.print_ok(systemd::install()?)),
        ScheduleCommand::Unit { install: false } => Message::new(systemd::unit()?.trim_end()),
        ScheduleCommand::Pause { name } => {
            client::schedule(ScheduleRequest::Pause { routine: name }).await?
        }
        ScheduleCommand::Remove { name } => {
            client::schedule(ScheduleRequest::Remove { routine: name }).await?
        }
        ScheduleCommand::Resume { name } => approve(draft_for(name)?).await?,
        ScheduleCommand::Add { name, at, on, zone, every, inputs } => {
            let draft = draft_for(name)?;
            let inputs = inputs.into_iter().collect();
            approve(ScheduleDraft { at, on, zone: zone.or(draft.zone), every, inputs, ..draft })
                .await?
        }
    };
    Ok(format.print_ok(message))
}

/// A draft without a time, which stands for the routine's existing schedule.
fn draft_for(routine: String) -> Result<ScheduleDraft> {
    let policy = project::governing(&client::current_folder()?, &Home::find()?.records()?)?;
    policy.as_deref().map(project::check_present).transpose()?;
    Ok(ScheduleDraft {
        routine,
        project: policy.and_then(|file| Some(file.parent()?.into())),
        at: None,
        on: None,
        // The daemon may have been started in another time zone than this terminal's.
        zone: TimeZone::try_system().ok().and_then(|zone| Some(zone.iana_name()?.into())),
        every: None,
        inputs: Default::default(),
        language: locale_language(),
    })
}

async fn approve(draft: ScheduleDraft) -> Result<Message> {
    let proposal: ScheduleProposal =
        client::schedule(ScheduleRequest::Propose(draft.into())).await?;
    let user = Prompt::require("Approving a schedule")?;
    user.require_yes(&prompt::schedule_proposal(&proposal, user.terminal())).await?;
    let mut approved: Message =
        client::schedule(ScheduleRequest::Approve { terms: proposal.terms.into() }).await?;
    if !systemd::is_installed() {
        approved.message +=
            " To keep it running after a reboot, run `hb op schedule unit --install`.";
    }
    Ok(approved)
}
