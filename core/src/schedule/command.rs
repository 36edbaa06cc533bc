//! `hb op schedule`.

use clap::Subcommand;
use hb_browser::{Fault, Result};
use serde::Deserialize;
use serde_json::json;

use super::{ScheduleCall, Terms, Wanted};
use crate::home::Home;
use crate::reply::Reply;
use crate::routine::{read_input, usual_language};
use crate::wire::Request;
use crate::{client, person, project};

#[derive(Subcommand)]
pub(crate) enum ScheduleCommand {
    /// Read a routine's sites and lasting steps, and approve its schedule, at a terminal. It replaces any other
    #[command(group = clap::ArgGroup::new("time").required(true).args(["at", "every"]))]
    Add {
        /// The routine
        name: String,
        /// A time of day, such as 09:00
        #[arg(long, value_name = "TIME")]
        at: Option<String>,
        /// Such as mon,thu or mon-fri. Without this, every day
        #[arg(long, value_name = "DAYS", conflicts_with = "every")]
        on: Option<String>,
        /// Such as Asia/Tokyo. Without this, this machine's
        #[arg(long, value_name = "NAME", conflicts_with = "every")]
        zone: Option<String>,
        /// An interval, such as 30m or 6h
        #[arg(long, value_name = "SPAN")]
        every: Option<String>,
        /// A value in place of the one that was typed
        #[arg(long = "input", short, value_name = "NAME=VALUE", value_parser = read_input)]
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
    /// Give a systemd user unit that starts hb's daemon at each login
    Unit {
        /// Write it into your units' folder
        #[arg(long)]
        install: bool,
    },
}

pub(crate) async fn carry_out(command: ScheduleCommand) -> Result<Reply> {
    let ask = async |call| client::ask(&Request::Schedule(call)).await?.checked();
    let (routine, at, on, zone, every, inputs) = match command {
        ScheduleCommand::List => return ask(ScheduleCall::List).await.map(Reply::marked_as_data),
        ScheduleCommand::Pause { name } => return ask(ScheduleCall::Pause { routine: name }).await,
        ScheduleCommand::Remove { name } => {
            return ask(ScheduleCall::Remove { routine: name }).await;
        }
        ScheduleCommand::Unit { install } => return super::unit::give(install),
        ScheduleCommand::Resume { name } => (name, None, None, None, None, Vec::new()),
        ScheduleCommand::Add { name, at, on, zone, every, inputs } => {
            (name, at, on, zone, every, inputs)
        }
    };
    let policy = project::governing(&client::folder()?, &Home::find()?.records()?)?;
    policy.as_deref().map(project::check_present).transpose()?;
    let project = policy.and_then(|file| Some(file.parent()?.into()));
    // The daemon may have been started in another time zone than this terminal's.
    let zone = zone.or_else(|| Some(jiff::tz::TimeZone::try_system().ok()?.iana_name()?.into()));
    let wanted = Wanted {
        routine,
        project,
        at,
        on,
        zone,
        every,
        inputs: inputs.into_iter().collect(),
        language: usual_language(),
    };
    let proposal = ask(ScheduleCall::Propose(wanted.into())).await?;
    person::approve_schedule(&proposal).await?;
    let terms = Terms::deserialize(proposal.get("terms"))
        .map_err(|error| Fault::system("read the schedule", error))?;
    let approved = ask(ScheduleCall::Approve { terms: terms.into() }).await?;
    let more = if super::unit::is_installed() {
        ""
    } else {
        " To have it go on after a reboot, run `hb op schedule unit --install`."
    };
    Ok(approved.clone().with(json!({ "message": approved.text("message").to_owned() + more })))
}
