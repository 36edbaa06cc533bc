//! Prints a reply as text, as JSON, or through a jq filter.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use hb_api::adapter::AdapterReply;
use hb_api::daemon::{CloseReply, DaemonStatus, HoldList, OpReply, ScheduleList};
use hb_api::record::RunStatus;
use hb_api::routine::{RoutineInfo, RoutineList, TestBranch};
use hb_api::step::StepBody;
use hb_api::workflow::RoutineSaved;
use hb_api::{
    ExactJson, Fault, Message, Render, Reply, Result, Source, Status, Text, inert_json, inert_lines,
};
use serde::Serialize;

use crate::jq;

/// The body of a reply that the front prints.
pub(crate) trait Body: Render + Serialize {
    /// A problem that does not make the command fail. As text, it goes to stderr.
    fn warning(&self) -> Option<&str> {
        None
    }

    /// Reads in a result that was too long for the reply, so that a filter sees all of it.
    fn load_full_result(&mut self) -> Result<()> {
        Ok(())
    }

    /// Writes what a filter must not hide, such as that the result was cut.
    fn render_caveats(&self, _: &mut Text) {}
}

pub(crate) enum Format {
    Text,
    Json,
    /// JSON through this jq filter.
    Filtered(String),
}

impl Format {
    pub(crate) fn is_text(&self) -> bool {
        matches!(self, Self::Text)
    }

    pub(crate) fn print_ok(&self, body: impl Body) -> ExitCode {
        self.print(Reply::ok(body))
    }

    pub(crate) fn print_fault(&self, fault: Fault) -> ExitCode {
        self.print(Reply::<Message>::from(fault))
    }

    /// Prints the reply, and returns the exit status for it.
    pub(crate) fn print(&self, mut reply: Reply<impl Body>) -> ExitCode {
        let written = match (self, &reply.status) {
            (Self::Text, Status::Error(_)) => write(io::stderr(), &reply.to_text()),
            (Self::Text, _) => write(io::stdout(), &reply.to_text()),
            (Self::Filtered(filter), Status::Ok) => {
                match filter_input(&mut reply).and_then(|json| jq::apply(filter, &json)) {
                    Ok(filtered) => {
                        let caveats = Reply::ok(reply.body.as_ref().map(Caveats)).to_text();
                        let _ = write(io::stderr(), &caveats);
                        write(io::stdout(), &filtered)
                    }
                    // A filter's error may quote the data.
                    Err(fault) => {
                        return Self::Json
                            .print(Reply::<Message>::from(fault).quoting(Source::Page));
                    }
                }
            }
            _ => write(io::stdout(), &(inert_json(&reply.to_json()) + "\n")),
        };
        if let Some(warning) =
            reply.body.as_ref().and_then(Body::warning).filter(|_| self.is_text())
        {
            let _ = writeln!(io::stderr(), "warning: {}", inert_lines(warning));
        }
        match written {
            // A script must not mistake half of a reply for all of it. A reader that has left is no error.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                let _ = writeln!(
                    io::stderr(),
                    "error: the command has been carried out, but its reply cannot be written: {error}"
                );
                ExitCode::FAILURE
            }
            _ => reply.exit_status().into(),
        }
    }
}

fn write(mut stream: impl Write, text: &str) -> io::Result<()> {
    stream.write_all(text.as_bytes())?;
    stream.flush()
}

/// The JSON that a jq filter is given for `reply`.
pub(crate) fn filter_input(reply: &mut Reply<impl Body>) -> Result<String> {
    reply.body.as_mut().map_or(Ok(()), Body::load_full_result)?;
    Ok(reply.to_json())
}

/// Renders only the caveats of a body.
pub(crate) struct Caveats<'a, T>(pub(crate) &'a T);

impl<T: Body> Render for Caveats<'_, T> {
    fn render(&self, text: &mut Text) {
        self.0.render_caveats(text);
    }
}

impl Body for CloseReply {}
impl Body for DaemonStatus {}
impl Body for HoldList {}
impl Body for Message {}
impl Body for RoutineInfo {}
impl Body for RoutineList {}
impl Body for RoutineSaved {}
impl Body for RunStatus {}
impl Body for ScheduleList {}
impl Body for TestBranch {}

impl Body for OpReply {
    fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }
}

impl Body for StepBody {
    fn render_caveats(&self, text: &mut Text) {
        self.output.render_caveats(text);
        self.remarks.render(text);
    }
}

impl Body for AdapterReply {
    fn load_full_result(&mut self) -> Result<()> {
        let Some(long) = &self.long else { return Ok(()) };
        let unreadable = |error: io::Error| Fault::system("read the whole result", error);
        let json = std::fs::read_to_string(&long.path).map_err(unreadable)?;
        let data =
            ExactJson::parse(&json).ok_or_else(|| unreadable(ErrorKind::InvalidData.into()))?;
        self.data = Some(data.into());
        Ok(())
    }

    fn render_caveats(&self, text: &mut Text) {
        Self::render_caveats(self, text);
    }
}
