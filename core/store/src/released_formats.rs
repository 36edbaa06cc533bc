//! Files that the first release wrote must stay readable, with the same meaning.
//!
//! `testdata/0.1.0` has files of a home folder and a project, written by hb 0.1.0 (commit b2bd74e).
//! `records.sql` is a dump of its database with the host name replaced, and `statuses.json` is what it printed for each run with
//! `hb op status --details`. Never regenerate these with a later hb.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hb_api::account::{AccountInfo, Protection};
use hb_api::record::RunStatus;
use hb_api::request::site::Grant;
use hb_api::{Feature, Reply};
use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::accounts::Accounts;
use crate::adapter::Library;
use crate::home::Home;
use crate::playwright::{TestResults, baselines, stored_counts};
use crate::records::Consent;
use crate::routines::SavedRoutine;
use crate::settings::Settings;

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/0.1.0").join(path)
}

fn json_fixture(path: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture(path)).unwrap()).unwrap()
}

/// A copy of the released home folder, with its database restored from the dump.
fn released_home() -> (TempDir, Home) {
    let folder = tempfile::tempdir().unwrap();
    let mut copy = std::process::Command::new("cp");
    assert!(copy.arg("-R").arg(fixture("home/.")).arg(folder.path()).status().unwrap().success());
    let dump = fs::read_to_string(fixture("records.sql")).unwrap();
    Connection::open(folder.path().join("records.db")).unwrap().execute_batch(&dump).unwrap();
    let home = Home::open(folder.path()).unwrap();
    (folder, home)
}

#[test]
fn every_run_has_the_status_that_the_release_printed() {
    let (_folder, home) = released_home();
    let records = home.checked_records().unwrap();
    let expected = json_fixture("statuses.json");
    let expected = expected.as_array().unwrap();
    let runs = records.runs.list(None, 100).unwrap();
    assert_eq!((runs.len(), expected.len()), (4, 4));
    for (record, expected) in runs.into_iter().zip(expected) {
        let status = RunStatus {
            counts: stored_counts(&records.folder(&record.id)),
            folder: expected["folder"].as_str().unwrap().into(),
            details: records.run_details(&record.id).unwrap(),
            record,
        };
        assert_eq!(json!(Reply::ok(status)), *expected);
    }
}

#[test]
fn new_database_has_the_released_schema() {
    let schema = |home: &Home| {
        home.records().unwrap();
        let connection = Connection::open(home.path().join("records.db")).unwrap();
        let sql = "SELECT json_array(item.name, item.tbl_name, col.name, col.type, col.'notnull', col.dflt_value, col.pk)
            FROM sqlite_schema AS item LEFT JOIN pragma_table_info(item.name) AS col ORDER BY item.name, col.cid";
        let mut statement = connection.prepare(sql).unwrap();
        statement
            .query_map([], |row| row.get(0))
            .unwrap()
            .map(Result::unwrap)
            .collect::<Vec<String>>()
    };
    let (_folder, released) = released_home();
    let empty = tempfile::tempdir().unwrap();
    assert_eq!(schema(&Home::open(empty.path()).unwrap()), schema(&released));
}

#[test]
fn consents_and_trusted_policy_still_count() {
    let (_folder, home) = released_home();
    let records = home.records().unwrap();
    let features = [Feature::Browse, Feature::Test, Feature::Desktop];
    let consents = features.map(|feature| records.consents.latest(feature).unwrap());
    assert_eq!(consents, [Some(Consent::Given), Some(Consent::Given), None]);
    let [policy] = &records.policies.paths().unwrap()[..] else { panic!("one policy was trusted") };
    let content = records.policies.trusted_content(policy).unwrap();
    assert_eq!(content, Some(fs::read(fixture("project/hb-policy.toml")).unwrap()));
}

#[test]
fn adapter_keeps_its_approval_and_grant() {
    let (_folder, home) = released_home();
    let records = home.records().unwrap();
    let library = Library::read(&home);
    let (_, adapter) = library.find("menu").unwrap();
    assert_eq!(records.adapters.approved_source("menu").unwrap().as_ref(), Some(&adapter.text));
    let grant =
        Grant { kind: "POST".into(), target: format!("{}/search", adapter.domain().unwrap()) };
    assert_eq!(records.adapters.grants(adapter.version()).unwrap(), [grant]);
}

#[test]
fn routine_still_has_the_hash_that_its_schedule_approved() {
    let (_folder, home) = released_home();
    let schedule = home.records().unwrap().schedules.get("tea").unwrap().unwrap();
    let terms = schedule.terms.unwrap();
    let saved = SavedRoutine::read(&home, "tea", None).unwrap();
    assert_eq!((saved.version, &saved.sha256), (terms.version, &terms.sha256));
    assert_eq!(json!(saved.routine), json_fixture("home/routines/tea/1/routine.json"));
    assert!(schedule.paused.is_none() && terms.timing.show(schedule.due).contains("03:00"));
}

#[test]
fn every_setting_keeps_its_value() {
    let (_folder, home) = released_home();
    let settings = json!(Settings::load(&home).unwrap());
    for (key, value) in json_fixture("settings.json").as_object().unwrap() {
        assert_eq!(settings[key], *value, "{key}");
    }
}

#[tokio::test]
async fn plain_and_encrypted_accounts_unlock() {
    let (folder, home) = released_home();
    // This stands in for the keyring, which held the account's key.
    let tool = folder.path().join("secret-tool");
    let key = fs::read_to_string(fixture("keyring-key.txt")).unwrap();
    fs::write(&tool, format!("#!/bin/sh\necho {key}")).unwrap();
    fs::set_permissions(&tool, PermissionsExt::from_mode(0o700)).unwrap();
    let accounts = Accounts::new(&home, vec![("PATH".into(), folder.path().into())]);
    let protections = accounts.list().into_iter().map(|info| match info {
        AccountInfo::Readable { store, .. } => store,
        AccountInfo::Unreadable { error, .. } => panic!("{error}"),
    });
    assert_eq!(protections.collect::<Vec<_>>(), [Protection::File, Protection::KeyStore]);
    for name in ["plain", "sealed"] {
        let login = accounts.unlock(accounts.read(name).unwrap()).await.unwrap();
        assert_eq!(json!(login), json_fixture("home/accounts/plain.json")["login"]);
    }
}

#[test]
fn test_results_and_baselines_are_read_whole() {
    let (_folder, home) = released_home();
    let records = home.records().unwrap();
    let run = records.folder(&records.runs.list(None, 1).unwrap()[0].id);
    let results = TestResults::read(&run).unwrap();
    assert_eq!(results.summary(), "1 passed, 1 failed, 0 flaky, 1 skipped.");
    let stored: Value =
        serde_json::from_slice(&fs::read(run.join("results/tests.json")).unwrap()).unwrap();
    assert_eq!(json!(results), stored);
    let logged = json_fixture("project/hb-baselines/accepted.jsonl");
    let accepted = baselines::accepted(&fixture("project")).unwrap();
    assert_eq!(json!(accepted), json!({ logged["name"].as_str().unwrap(): logged["sha256"] }));
}
