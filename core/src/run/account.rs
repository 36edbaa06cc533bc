//! A run's last state and summary. They come from its audit log and its folder, which a crash does not lose.

use std::fs;
use std::path::Path;

use hb_browser::{Code, clip};
use hb_policy::{Keep, mask_url};
use hb_records::{Error, Records, State, mask_text};

use super::Ending;
use super::sandbox::{CONTROL_SOCKET, LOG};
use crate::daemon::{log, report};
use crate::stop_marks::{Mark, name_key};
use crate::{audit, routine, trace, video};

/// The `reason` of a failure after which a write is in doubt.
pub(super) const OUTCOME_UNKNOWN: &str = "outcome-unknown";

/// What a summary says before each list of names that a page may have chosen.
const UNANSWERED: &str = "Writes with no known outcome";
const LOST: &str = "Downloads that were not saved whole";
const REPEATED: &str = "Downloads that failed, and were started again from the same URL";
const PARTS: &str = "Files that are only a part";

/// How many of each a summary names.
const MAX_NAMED: usize = 5;

/// Whether a summary has the URL of a write or the name of a file.
pub(crate) fn quotes_pages(summary: &str) -> bool {
    [UNANSWERED, LOST, REPEATED, PARTS].iter().any(|label| summary.contains(label))
}

impl Ending {
    /// Whether the run came to this end by itself, with its sandbox still working.
    pub(super) fn is_orderly(&self) -> bool {
        match self {
            Self::Closed | Self::Unused | Self::Idle => true,
            Self::Stopped => false,
            Self::Failed(fault) => {
                matches!(fault.code, Code::Adapter | Code::Model | Code::Routine | Code::Tests)
            }
        }
    }

    /// Whether it says itself that a write is in doubt.
    pub(super) fn is_in_doubt(&self) -> bool {
        matches!(self, Self::Failed(fault) if fault.reason.as_deref() == Some(OUTCOME_UNKNOWN))
    }
}

/// All that is known of a run's end, before it is recorded.
pub(crate) struct Report {
    pub(super) run: String,
    /// `None` if the run was cut off with its daemon.
    pub(super) ending: Option<Ending>,
    /// What the summary begins with.
    pub(super) progress: String,
    pub(super) was_watched: bool,
    /// Each download that was not saved whole, and why.
    pub(super) lost: Vec<String>,
    /// The names of the failed downloads that a later one has replaced.
    pub(super) repeated: Vec<String>,
    /// `None` if the audit log cannot be read.
    pub(super) writes: Option<Writes>,
}

/// What became of the writes that left a run.
#[derive(Default)]
pub(super) struct Writes {
    is_routine: bool,
    /// Those that the person approved, and that had a reply. Nobody watches a routine, so each of its writes counts.
    sent: usize,
    /// The method and URL of each that had no reply, approved or not.
    unanswered: Vec<String>,
    /// Each hold's id, and its write's outcome.
    holds: Vec<(String, String)>,
}

impl Writes {
    pub(super) fn read(folder: &Path, is_routine: bool) -> Option<Self> {
        let (requests, _) =
            audit::requests(folder, usize::MAX, |request| request.outcome.is_some()).ok()?;
        let mut writes = Self { is_routine, ..Self::default() };
        for request in requests {
            match request.outcome.as_deref() {
                Some("sent") if is_routine || request.write.is_some() => writes.sent += 1,
                Some("unknown") => {
                    let url = mask_url(request.url(), Keep::Names);
                    writes.unanswered.push(clip(&format!("{} {url}", request.method()), 200));
                }
                _ => {}
            }
            writes.holds.extend(request.write.and_then(|answer| answer.hold).zip(request.outcome));
        }
        Some(writes)
    }
}

impl Report {
    /// Of a run that an earlier daemon left open. One of the `marks` may say that it was stopped.
    pub(crate) fn of_abandoned(
        records: &Records,
        record: &hb_records::Run,
        marks: &[Mark],
    ) -> Self {
        let project = record.project.as_deref().map(Path::new);
        let keys = [record.run.clone(), name_key(project, &record.name)];
        Self {
            run: record.run.clone(),
            ending: marks.iter().any(|mark| mark.stops(&keys)).then_some(Ending::Stopped),
            progress: String::new(),
            was_watched: false,
            lost: Vec::new(),
            repeated: Vec::new(),
            writes: Writes::read(&records.folder(&record.run), record.feature == routine::FEATURE),
        }
    }

    pub(crate) fn stopped_run(&self) -> Option<&str> {
        matches!(self.ending, Some(Ending::Stopped)).then_some(&self.run)
    }

    /// Gives the summary, and whether it is recorded. If not, the records show it from memory, and this can be repeated.
    pub(crate) fn record(&self, records: &Records) -> (String, Result<(), Error>) {
        let _ = fs::remove_file(records.folder(&self.run).join(CONTROL_SOCKET));
        let details = self.record_holds(records).and_then(|()| match self.record_files(records) {
            // The end is worth more than the hash of a file that cannot be read.
            Err(error @ Error::Io(_)) => {
                log(format_args!("cannot record the files of {}: {error}", self.run));
                Ok(())
            }
            recorded => recorded,
        });
        let parts = records.parts(&self.run);
        let (state, summary) = (self.state(&parts), self.summary(&parts));
        match details.and_then(|()| records.end(&self.run, state, &summary)) {
            Ok(()) => (summary, Ok(())),
            Err(error) => {
                let summary =
                    format!("{summary} This end is not recorded yet: {error}. hb keeps trying.");
                records.remember_end(&self.run, state, &summary);
                (summary, Err(error))
            }
        }
    }

    fn record_holds(&self, records: &Records) -> Result<(), Error> {
        for (hold, outcome) in self.writes.iter().flat_map(|writes| &writes.holds) {
            records.settle_hold(&self.run, hold, outcome)?;
        }
        let otherwise = if self.writes.is_some() { "withdrawn" } else { "unknown" };
        records.settle_other_holds(&self.run, otherwise)?;
        records.end_handover(&self.run, "run-ended")
    }

    fn record_files(&self, records: &Records) -> Result<(), Error> {
        let (run, folder) = (&self.run, records.folder(&self.run));
        let went_well = matches!(self.state(&records.parts(run)), State::Done | State::Stopped);
        if went_well && !self.was_watched {
            for name in [video::FILE_NAME, video::PART_NAME] {
                let _ = fs::remove_file(folder.join(name));
            }
        }
        let names = audit::files(&folder).into_iter().chain([LOG.into(), video::FILE_NAME.into()]);
        for name in names.filter(|name| folder.join(name).is_file()) {
            records.add_file(run, &name)?;
        }
        // An earlier try may have left one. The run's end is recorded without a trace too.
        let _ = fs::remove_file(folder.join(format!("{}.part", trace::FILE_NAME)));
        report(trace::record(records, run));
        records.add_unlisted_files(run)
    }

    fn state(&self, parts: &[String]) -> State {
        let has_lost_download =
            !self.lost.is_empty() || parts.iter().any(|path| path.starts_with("downloads/"));
        match &self.ending {
            _ if self.is_in_doubt() => State::Unknown,
            Some(Ending::Closed) if !has_lost_download => State::Done,
            Some(Ending::Unused | Ending::Stopped | Ending::Idle) => State::Stopped,
            Some(Ending::Closed | Ending::Failed(_)) | None => State::Failed,
        }
    }

    fn is_in_doubt(&self) -> bool {
        let Some(writes) = &self.writes else { return true };
        // The site has answered, but nobody has seen what came of it.
        let was_cut_off = match &self.ending {
            // An adapter is one action, so it fails in the middle of that even when its sandbox is sound.
            Some(ending @ Ending::Failed(fault)) => {
                fault.code == Code::Adapter || !ending.is_orderly()
            }
            Some(_) => false,
            None => true,
        };
        self.ending.as_ref().is_some_and(Ending::is_in_doubt)
            || !writes.unanswered.is_empty()
            || was_cut_off && writes.sent > 0
    }

    fn summary(&self, parts: &[String]) -> String {
        let cause = match &self.ending {
            Some(Ending::Closed) => "",
            Some(Ending::Unused) => "It was closed before any page had opened.",
            Some(Ending::Stopped) => "It was stopped.",
            Some(Ending::Idle) => "It was left idle.",
            Some(Ending::Failed(fault)) => &mask_text(&fault.message, Keep::Names),
            None => "It was cut off, with hb's daemon.",
        };
        let mut sentences = vec![
            self.progress.clone(),
            cause.into(),
            list(LOST, &self.lost),
            list(REPEATED, &self.repeated),
            list(PARTS, parts),
        ];
        match &self.writes {
            Some(Writes { is_routine, sent, unanswered, .. }) => {
                let counted = if *is_routine { "Writes" } else { "Approved writes" };
                sentences.extend((*sent > 0).then(|| format!("{counted} sent: {sent}.")));
                sentences.push(list(UNANSWERED, unanswered));
            }
            None => sentences.push("Its audit log cannot be read.".into()),
        }
        if self.is_in_doubt() {
            sentences.push("Check on the site before anything is repeated.".into());
        }
        sentences.retain(|sentence| !sentence.is_empty());
        sentences.join(" ")
    }
}

/// A sentence that names the first few, or nothing if there are none.
fn list(label: &str, names: &[String]) -> String {
    let named = names.iter().take(MAX_NAMED).cloned().collect::<Vec<_>>().join(", ");
    match names.len() {
        0 => String::new(),
        1..=MAX_NAMED => format!("{label}: {named}."),
        count => format!("{label}: {named}, and {} more.", count - MAX_NAMED),
    }
}
