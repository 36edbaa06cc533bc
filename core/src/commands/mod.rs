//! What each command does in the client. Most only ask the daemon, some after a prompt.

pub(crate) mod follow;
pub(crate) mod holds;
pub(crate) mod routine;
pub(crate) mod schedule;
pub(crate) mod site;
pub(crate) mod stop;
pub(crate) mod trust;
pub(crate) mod ui;

use hb_api::daemon::OpReply;
use hb_api::request::op::Op;
use hb_api::{Message, Render, Reply, Result, Text};
use serde::Serialize;

use crate::client;
use crate::output::Body;

/// The client's name in the record of a run that a shell command started.
pub(crate) const COMMAND_LINE: &str = "the command line";

/// A sentence for the user. JSON also has the fields of `details`.
#[derive(Serialize)]
pub(crate) struct Report<T> {
    #[serde(flatten)]
    message: Message,
    #[serde(flatten)]
    details: T,
}

impl<T> Report<T> {
    fn new(message: impl Into<String>, details: T) -> Self {
        Self { message: Message::new(message), details }
    }
}

impl<T> Render for Report<T> {
    fn render(&self, text: &mut Text) {
        self.message.render(text);
    }
}

impl<T: Serialize> Body for Report<T> {}

/// `hb op status`, `runs` and `stop`.
pub(crate) async fn op(op: Op) -> Result<Reply<OpReply>> {
    // A stop must work from anywhere, even from a folder that has been removed.
    let folder = client::current_folder().unwrap_or_default();
    match op {
        Op::Stop { run } => stop::runs(run, &folder).await,
        op => client::op(op, &folder).await,
    }
}
