//! The untyped interface and the old paths, for callers that are not ported yet.
#![allow(deprecated)]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hb_api::account::Login;
use hb_api::record::{RunRecord, RunState};
use hb_api::request::site::Grant;
use hb_api::{Feature, Language};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::records::{NewHold, NewRun, Run, Schedule};
use crate::accounts::{Accounts, WithoutKeyring};
use crate::adapter::Adapter;
use crate::playwright::TestResults;
use crate::records::{
    AdapterVersion, Consent, NewStep, PartFile, Records, RecordsError, Retention, Sensitivity,
};
use crate::routines::SavedRoutine;
use crate::stop_marks::StopMark;

type Result<T> = std::result::Result<T, RecordsError>;

fn typed<T: DeserializeOwned>(value: impl serde::Serialize) -> Result<T> {
    Ok(serde_json::from_value(json!(value)).map_err(std::io::Error::from)?)
}

pub mod records {
    pub use hb_api::record::RunState as State;
    pub use hb_api::request::site::Grant;
    use serde::{Deserialize, Serialize};

    pub use crate::mask::{mask_link, mask_part, mask_strings, mask_text, mask_typed};
    pub use crate::records::{
        NewStep, PartFile as Draft, Records, RecordsError as Error, Retention,
        safe_file_name as plain_name,
    };

    pub fn mask_arguments(arguments: serde_json::Value) -> serde_json::Value {
        crate::mask::mask_arguments(arguments.as_object().cloned().unwrap_or_default()).into()
    }

    pub struct NewRun<'a> {
        pub run: &'a str,
        pub name: &'a str,
        pub feature: &'a str,
        pub asked: &'a str,
        pub asked_by: &'a str,
        pub project: Option<&'a std::path::Path>,
        pub routine: Option<&'a str>,
    }
    pub struct NewHold<'a> {
        pub id: &'a str,
        pub step: u32,
        pub kind: &'a str,
        pub method: &'a str,
        pub url: &'a str,
        pub sha256: &'a str,
    }
    #[derive(Clone, Debug, Serialize, Deserialize)]
    pub struct Run {
        pub run: String,
        pub name: String,
        pub feature: String,
        pub state: State,
        pub summary: String,
        pub project: Option<String>,
        pub cost_usd: f64,
        pub started: String,
        pub ended: Option<String>,
    }
    pub struct Schedule {
        pub routine: String,
        pub terms: serde_json::Value,
        pub due: jiff::Timestamp,
        pub paused: Option<String>,
        pub last_run: Option<String>,
        pub skipped: Option<String>,
    }
}

pub mod home {
    pub use crate::disk::{SocketPath, read_regular_file as read_plain_file, replace_file};
    pub use crate::home::*;
    pub use crate::user::current_user as person;
    pub fn unrecorded(error: crate::records::RecordsError) -> hb_api::Fault {
        error.into()
    }
}
pub mod project {
    pub use crate::disk::display_path as shown;
    pub use crate::project::{is_missing as is_gone, *};
}
pub mod settings {
    pub use crate::settings::{BackendChoice as Backend, Settings};
}
pub mod git {
    pub use crate::git::{commit_on_new_branch as draft, *};
}
pub mod stop_marks {
    pub use crate::stop_marks::{StopMark as Mark, create_spare as keep_spare, name_key};
}
pub mod video {
    pub use crate::video::*;
    pub const PART_NAME: &str = "video.mkv.part";
}
pub mod viewers {
    pub use crate::trace_viewers::{ViewerImport as Intake, any, imported as brought};
}
pub mod narrowing {
    pub use crate::narrowing::FILE_NAME as WITHIN;
    #[derive(Default)]
    pub struct Narrowing {
        pub reads_any: bool,
        pub unused: (),
    }
    impl Narrowing {
        pub fn text(self, project: &hb_policy::Policy) -> String {
            let readable = if self.reads_any {
                crate::adapter::grants::Readable::AnySite
            } else {
                crate::adapter::grants::Readable::Only(&[])
            };
            crate::adapter::grants::narrowing(&[], readable, project)
                .to_toml()
                .replace("writable = []\n", "")
        }
    }
}
pub mod screen {
    pub use crate::playwright::{Patch, TestResults as Results, TestSuite as Suite};
    pub use hb_api::test_report::{ImageRole as Role, TestOutcome as Outcome};
    pub const FEATURE: &str = "test";
    pub fn counts_in(folder: &std::path::Path) -> Option<serde_json::Value> {
        crate::playwright::stored_counts(folder).map(|counts| serde_json::json!(counts))
    }
    pub mod baselines {
        pub use crate::playwright::baselines::{BaselineHashes as Accepted, FOLDER, accepted};
        pub fn accept(
            home: &crate::home::Home,
            records: &crate::records::Records,
            run: &str,
            actual: &str,
        ) -> hb_api::Result<()> {
            super::Results::accept_baseline(home, records, run, actual)
        }
    }
}
pub mod site {
    pub use crate::adapter::{Adapter, Arguments, Fingerprint, Library, LibraryEntry as Entry};
    pub const FEATURE: &str = "site";
    pub fn serves(adapter: &Adapter, site: &str) -> bool {
        adapter.serves(site)
    }
    pub fn how_to_call(adapter: &Adapter) -> serde_json::Value {
        serde_json::json!({ "usage": adapter.usage(), "args": adapter.parameters, "example": adapter.example })
    }
    pub mod review {
        pub fn of(
            entry: &super::Entry,
            adapter: &super::Adapter,
            before: Option<&str>,
        ) -> serde_json::Value {
            serde_json::json!(crate::adapter::review(entry, adapter, before))
        }
    }
    pub mod grants {
        pub use crate::adapter::grants::{parse as typed, to_arguments as words, *};
        pub fn within(
            grants: &[super::super::Grant],
            own: Option<&[String]>,
            project: &hb_policy::Policy,
        ) -> String {
            narrowing(grants, own.map_or(Readable::AnySite, Readable::Only), project).to_toml()
        }
    }
}
pub mod routine {
    pub use crate::routines::SavedRoutine as Saved;
    use serde_json::{Value, json};
    pub const FEATURE: &str = "routine";
    pub fn list(home: &crate::home::Home, language: hb_api::Language) -> Vec<Value> {
        crate::routines::list(home, language).iter().map(|entry| json!(entry)).collect()
    }
    pub async fn write_test(saved: &Saved, project: &std::path::Path) -> hb_api::Result<Value> {
        saved.commit_as_test(project).await.map(|branch| json!(branch))
    }
}
pub mod schedule {
    pub use hb_api::request::schedule::{ScheduleCall, Terms, Wanted};
    pub fn within(saved: &super::SavedRoutine, project: &hb_policy::Policy) -> String {
        crate::schedule::narrowing(&saved.routine, project).to_toml()
    }
    pub fn explain(
        terms: &Terms,
        saved: &super::SavedRoutine,
        project: &hb_policy::Policy,
        language: hb_api::Language,
    ) -> serde_json::Value {
        serde_json::json!(crate::schedule::proposal(
            terms.clone(),
            &saved.routine,
            project,
            language
        ))
    }
}

impl Adapter {
    #[deprecated(note = "use version")]
    pub fn id(&self) -> (&str, &str) {
        (&self.name, &self.sha256)
    }
}
impl Accounts {
    #[deprecated(note = "use store")]
    pub async fn save(
        &self,
        name: &str,
        login: Login,
        may_be_plain: bool,
    ) -> hb_api::Result<Value> {
        let fallback =
            if may_be_plain { WithoutKeyring::SaveUnencrypted } else { WithoutKeyring::Refuse };
        Ok(json!({ "store": self.store(name, login, fallback).await? }))
    }
}
impl SavedRoutine {
    #[deprecated(note = "use info")]
    pub fn describe(&self, language: Language) -> Value {
        json!(self.info(language))
    }
}
impl TestResults {
    #[deprecated(note = "use report")]
    pub fn troubles(&self) -> Value {
        json!(self.report())
    }
}
impl StopMark {
    #[deprecated(note = "use create")]
    pub fn leave(&self, home: &crate::home::Home) -> std::io::Result<()> {
        self.create(home)
    }
    #[deprecated(note = "use replace_with")]
    pub fn turn_into(&self, next: &Self, home: &crate::home::Home) {
        self.replace_with(next, home)
    }
}
impl PartFile {
    #[deprecated(note = "use path")]
    pub fn part(&self) -> String {
        self.path()
    }
    #[deprecated(note = "use truncate")]
    pub fn restart(&self) -> std::io::Result<std::fs::File> {
        self.truncate()
    }
    #[deprecated(note = "use free_space_after")]
    pub fn give_up(&self, error: &std::io::Error) {
        self.free_space_after(error)
    }
}

impl Records {
    #[deprecated(note = "use runs.begin")]
    pub fn begin(&self, new: &NewRun<'_>) -> Result<()> {
        self.runs.begin(&crate::records::NewRun {
            id: new.run,
            name: new.name,
            kind: typed(new.feature)?,
            asked: new.asked,
            asked_by: new.asked_by,
            project: new.project,
            routine: new.routine,
        })
    }
    #[deprecated(note = "use runs.set_state")]
    pub fn set_state(&self, run: &str, state: RunState, summary: &str) -> Result<()> {
        self.runs.set_state(run, state, summary)
    }
    #[deprecated(note = "use runs.set_versions")]
    pub fn set_versions(&self, run: &str, versions: &Value) -> Result<()> {
        self.runs.set_versions(run, &typed(versions)?)
    }
    #[deprecated(note = "use runs.set_cost")]
    pub fn set_cost(&self, run: &str, usd: f64) -> Result<()> {
        self.runs.set_cost(run, usd)
    }
    #[deprecated(note = "use runs.cost_since")]
    pub fn cost_since(&self, since: Timestamp) -> Result<f64> {
        self.runs.cost_since(since)
    }
    #[deprecated(note = "use runs.last_with_file")]
    pub fn last_with_file(&self, routine: &str, path: &str) -> Result<Option<Run>> {
        typed(self.runs.last_with_file(routine, path)?)
    }
    #[deprecated(note = "use runs.set_plan")]
    pub fn set_plan(&self, run: &str, plan: &Value) -> Result<()> {
        self.runs.set_plan(run, typed(plan)?)
    }
    #[deprecated(note = "use runs.open_and_recent")]
    pub fn latest(&self, most: u32) -> Result<Vec<Value>> {
        Ok(self
            .runs
            .open_and_recent(most)?
            .into_iter()
            .map(|(record, setup)| merged(record, setup))
            .collect())
    }
    #[deprecated(note = "use runs.previous")]
    pub fn previous(&self, run: &str) -> Result<Option<Run>> {
        typed(self.runs.previous(run)?)
    }
    #[deprecated(note = "use runs.end")]
    pub fn end(&self, run: &str, state: RunState, summary: &str) -> Result<()> {
        self.runs.end(run, state, summary)
    }
    #[deprecated(note = "use runs.remember_end")]
    pub fn remember_end(&self, run: &str, state: RunState, summary: &str) {
        self.runs.remember_end(run, state, summary)
    }
    #[deprecated(note = "use runs.list")]
    pub fn runs(&self, called: Option<&str>, most: u32) -> Result<Vec<Run>> {
        typed(self.runs.list(called, most)?)
    }
    #[deprecated(note = "use runs.without_end")]
    pub fn unended(&self) -> Result<Vec<Run>> {
        typed(self.runs.without_end()?)
    }
    #[deprecated(note = "use runs.get and run_details")]
    pub fn details(&self, run: &str) -> Result<Value> {
        Ok(self
            .runs
            .get(run)?
            .zip(self.run_details(run)?)
            .map_or(json!({}), |(record, details)| merged(record, details)))
    }
    #[deprecated(note = "use runs.find_of_kind")]
    pub fn awaited_run(
        &self,
        feature: &str,
        called: &str,
        project: Option<&Path>,
    ) -> Result<Option<String>> {
        Ok(self.runs.find_of_kind(typed(feature)?, called, project)?.map(|run| run.id))
    }
    #[deprecated(note = "use runs.opened_sites")]
    pub fn opened_sites(&self) -> Result<Vec<(String, u32)>> {
        self.runs.opened_sites()
    }
    #[deprecated(note = "use steps.begin")]
    pub fn begin_step(&self, run: &str, new: &NewStep<'_>) -> Result<()> {
        self.steps.begin(run, new)
    }
    #[deprecated(note = "use steps.end")]
    pub fn end_step(
        &self,
        (run, step): (&str, u32),
        status: &str,
        error: Option<&str>,
        arguments: &Value,
    ) -> Result<()> {
        self.steps.end(
            run,
            step,
            typed(status)?,
            typed(error)?,
            arguments.as_object().cloned().unwrap_or_default(),
        )
    }
    #[deprecated(note = "use steps.set_replay")]
    pub fn set_replay(&self, run: &str, step: u32, replay: &Value) -> Result<()> {
        self.steps.set_replay(run, step, replay)
    }
    #[deprecated(note = "use steps.set_target")]
    pub fn set_target(&self, run: &str, step: u32, target: &str) -> Result<()> {
        self.steps.set_target(run, step, target)
    }
    #[deprecated(note = "use runs.setup and steps.after")]
    pub fn progress(&self, run: &str, after: u32) -> Result<(Option<Value>, Vec<Value>)> {
        Ok((
            self.runs.setup(run)?.map(|setup| json!(setup.plan.and_then(|plan| plan.said))),
            typed(self.steps.after(run, after)?)?,
        ))
    }
    #[deprecated(note = "use steps.set_screenshot")]
    pub fn set_after(&self, run: &str, step: u32, path: &str) -> Result<()> {
        self.steps.set_screenshot(run, step, path)
    }
    #[deprecated(note = "use holds.add")]
    pub fn add_hold(&self, run: &str, new: &NewHold<'_>) -> Result<()> {
        self.holds.add(
            run,
            &crate::records::NewHold {
                id: new.id,
                step: new.step,
                kind: typed(new.kind)?,
                method: new.method,
                url: new.url,
                sha256: new.sha256,
            },
        )
    }
    #[deprecated(note = "use holds.set_screenshot")]
    pub fn set_screenshot(&self, run: &str, hold: &str, path: &str) -> Result<()> {
        self.holds.set_screenshot(run, hold, path)
    }
    #[deprecated(note = "use holds.set_outcome")]
    pub fn settle_hold(&self, run: &str, hold: &str, outcome: &str) -> Result<()> {
        self.holds.set_outcome(run, hold, typed(outcome)?)
    }
    #[deprecated(note = "use holds.set_missing_outcomes")]
    pub fn settle_other_holds(&self, run: &str, outcome: &str) -> Result<()> {
        self.holds.set_missing_outcomes(run, typed(outcome)?)
    }
    #[deprecated(note = "use handovers.ask")]
    pub fn ask_handover(&self, run: &str, id: &str, reason: &str) -> Result<()> {
        self.handovers.ask(run, id, typed(reason)?)
    }
    #[deprecated(note = "use handovers.start")]
    pub fn start_handover(&self, run: &str) -> Result<()> {
        self.handovers.start(run)
    }
    #[deprecated(note = "use handovers.was_taken_over")]
    pub fn was_taken_over(&self, run: &str, time: Timestamp) -> Result<bool> {
        self.handovers.was_taken_over(run, time)
    }
    #[deprecated(note = "use handovers.end")]
    pub fn end_handover(&self, run: &str, outcome: &str) -> Result<()> {
        self.handovers.end(run, typed(outcome)?)
    }
    #[deprecated(note = "use files.add")]
    pub fn add_file(&self, run: &str, path: &str) -> Result<()> {
        self.files.add(run, path)
    }
    #[deprecated(note = "use files.set_sensitivity")]
    pub fn set_login(&self, run: &str, path: &str, is_login: bool) -> Result<()> {
        self.files.set_sensitivity(
            run,
            path,
            if is_login { Sensitivity::MayShowLogin } else { Sensitivity::Ordinary },
        )
    }
    #[deprecated(note = "use files.locate")]
    pub fn file(&self, run: &str, path: &str) -> Result<Option<PathBuf>> {
        self.files.locate(run, path)
    }
    #[deprecated(note = "use files.create")]
    pub fn create_draft(
        &self,
        run: &str,
        folder: &str,
        name: &str,
    ) -> Result<(std::fs::File, PartFile)> {
        self.files.create(run, folder, name)
    }
    #[deprecated(note = "use files.rename")]
    pub fn rename_draft(&self, draft: PartFile, folder: &str, name: &str) -> Result<PartFile> {
        self.files.rename(draft, folder, name)
    }
    #[deprecated(note = "use files.complete")]
    pub fn keep_draft(&self, draft: PartFile) -> Result<String> {
        self.files.complete(draft)
    }
    #[deprecated(note = "use files.save")]
    pub fn save_file(&self, run: &str, folder: &str, name: &str, bytes: &[u8]) -> Result<String> {
        self.files.save(run, folder, name, bytes)
    }
    #[deprecated(note = "use files.incomplete")]
    pub fn parts(&self, run: &str) -> Vec<String> {
        self.files.incomplete(run)
    }
    #[deprecated(note = "use files.add_unrecorded")]
    pub fn add_unlisted_files(&self, run: &str) -> Result<()> {
        self.files.add_unrecorded(run)
    }
    #[deprecated(note = "use consents.add")]
    pub fn add_consent(
        &self,
        (feature, _): (&str, u32),
        agreed: bool,
        _person: &str,
        _machine: &str,
    ) -> Result<()> {
        self.consents
            .add(typed::<Feature>(feature)?, if agreed { Consent::Given } else { Consent::Refused })
    }
    #[deprecated(note = "use consents.latest")]
    pub fn consent(&self, (feature, _): (&str, u32)) -> Result<Option<bool>> {
        Ok(self.consents.latest(typed(feature)?)?.map(|consent| consent == Consent::Given))
    }
    #[deprecated(note = "use policies.trust")]
    pub fn trust_policy(&self, path: &Path, content: &[u8], _person: &str) -> Result<()> {
        self.policies.trust(path, content)
    }
    #[deprecated(note = "use policies.forget")]
    pub fn forget_policy(&self, path: &Path) -> Result<()> {
        self.policies.forget(path)
    }
    #[deprecated(note = "use policies.paths")]
    pub fn trusted_policies(&self) -> Result<Vec<PathBuf>> {
        self.policies.paths()
    }
    #[deprecated(note = "use policies.trusted_content")]
    pub fn trusted_policy(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.policies.trusted_content(path)
    }
    #[deprecated(note = "use adapters.approve")]
    pub fn approve_adapter(&self, name: &str, content: &str, _person: &str) -> Result<()> {
        self.adapters.approve(name, content)
    }
    #[deprecated(note = "use adapters.approved_source")]
    pub fn approved_adapter(&self, name: &str) -> Result<Option<String>> {
        self.adapters.approved_source(name)
    }
    #[deprecated(note = "use adapters.approved_hashes")]
    pub fn approved_adapters(&self) -> Result<BTreeMap<String, String>> {
        self.adapters.approved_hashes()
    }
    #[deprecated(note = "use adapters.grant")]
    pub fn grant(
        &self,
        (name, sha256): (&str, &str),
        grant: &Grant,
        _person: &str,
    ) -> Result<bool> {
        self.adapters.grant(AdapterVersion { name, sha256 }, grant)
    }
    #[deprecated(note = "use adapters.grants")]
    pub fn grants(&self, (name, sha256): (&str, &str)) -> Result<Vec<Grant>> {
        self.adapters.grants(AdapterVersion { name, sha256 })
    }
    #[deprecated(note = "use adapters.revoke_grant or revoke_approval")]
    pub fn revoke(&self, name: &str, grant: Option<&Grant>) -> Result<bool> {
        grant.map_or_else(
            || self.adapters.revoke_approval(name),
            |grant| self.adapters.revoke_grant(name, grant),
        )
    }
    #[deprecated(note = "use adapters.revoke_account")]
    pub fn revoke_account(&self, account: &str) -> Result<()> {
        self.adapters.revoke_account(account)
    }
    #[deprecated(note = "use pending_results.add")]
    pub fn owe_result(&self, run: &str, call: &str) -> Result<()> {
        self.pending_results.add(run, call)
    }
    #[deprecated(note = "use pending_results.remove")]
    pub fn settle_result(&self, run: &str) -> Result<()> {
        self.pending_results.remove(run)
    }
    #[deprecated(note = "use pending_results.matching")]
    pub fn owed_results(&self, start: &str, since: Timestamp) -> Result<Vec<(String, String)>> {
        Ok(self
            .pending_results
            .matching(start, since)?
            .into_iter()
            .map(|result| (result.run, result.fingerprint))
            .collect())
    }
    #[deprecated(note = "use schedules.approve")]
    pub fn approve_schedule(
        &self,
        _routine: &str,
        terms: &Value,
        due: Timestamp,
        _person: &str,
    ) -> Result<()> {
        self.schedules.approve(&typed(terms)?, due)
    }
    #[deprecated(note = "use schedules.all")]
    pub fn schedules(&self) -> Result<Vec<Schedule>> {
        Ok(self
            .schedules
            .all()?
            .into_iter()
            .map(|row| Schedule {
                routine: row.routine,
                terms: json!(row.terms),
                due: row.due,
                paused: row.paused,
                last_run: row.last_run,
                skipped: row.skipped,
            })
            .collect())
    }
    #[deprecated(note = "use schedules.claim")]
    pub fn claim(&self, routine: &str, due: Timestamp, next: Timestamp) -> Result<bool> {
        self.schedules.claim(routine, due, next)
    }
    #[deprecated(note = "use schedules.set_last_run")]
    pub fn note_fired(&self, routine: &str, run: &str) -> Result<()> {
        self.schedules.set_last_run(routine, run)
    }
    #[deprecated(note = "use schedules.set_skipped")]
    pub fn note_skipped(&self, routine: &str, why: &str) -> Result<()> {
        self.schedules.set_skipped(routine, why)
    }
    #[deprecated(note = "use schedules.pause")]
    pub fn pause_schedule(&self, routine: &str, why: &str) -> Result<()> {
        self.schedules.pause(routine, why)
    }
    #[deprecated(note = "use schedules.remove")]
    pub fn remove_schedule(&self, routine: &str) -> Result<()> {
        self.schedules.remove(routine)
    }
    #[deprecated(note = "use expiry.set_retention")]
    pub fn retain(&self, retention: Retention) -> Result<()> {
        self.expiry.set_retention(retention)
    }
    #[deprecated(note = "use expiry.remove_expired")]
    pub fn expire(&self, now: Timestamp) -> Result<()> {
        self.expiry.remove_expired(now)
    }
}

fn merged(record: RunRecord, more: impl serde::Serialize) -> Value {
    hb_api::untyped::merge(json!(record), json!(more))
}
