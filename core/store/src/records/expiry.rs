//! Removes the files and the records of old runs.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use rusqlite::Params;

use super::column::with_milliseconds;
use super::database::Database;
use super::error::Result;
use crate::sync::lock;

/// For how many days after a run's end its data is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Retention {
    /// The days for the run's folder.
    pub files: u16,
    /// The days for the run's rows in the database. They are never removed before its files.
    pub summaries: u16,
}

impl Default for Retention {
    fn default() -> Self {
        Self { files: 30, summaries: 365 }
    }
}

/// Owns the retention periods, and applies them.
pub struct Expiry {
    database: Arc<Database>,
    retention: Mutex<Retention>,
}

impl Expiry {
    pub(super) fn new(database: Arc<Database>) -> Self {
        Self { database, retention: Mutex::default() }
    }

    /// Changes the retention periods, for earlier runs too.
    pub fn set_retention(&self, retention: Retention) -> Result<()> {
        *lock(&self.retention) = retention;
        self.set_dates("true", "true", [])
    }

    /// Removes the files and the runs that have expired at `now`.
    ///
    /// It removes nothing if the database is damaged, and never a folder that the database does not list.
    pub fn remove_expired(&self, now: Timestamp) -> Result<()> {
        self.database.check_integrity()?;
        self.set_dates("expires IS NULL", "true", [])?;
        let now = with_milliseconds(now);
        let Retention { files, summaries } = *lock(&self.retention);
        let older_than = |days: u16| {
            let expirable = expirable_runs("true");
            format!(
                "ended <= strftime('%Y-%m-%dT%H:%M:%fZ', ?, '-{days} days') AND run IN ({expirable})"
            )
        };
        let sql = format!("SELECT run FROM runs WHERE {}", older_than(files));
        let expired: Vec<String> = self.database.all(&sql, [&now], |row| row.get(0))?;
        for run in expired.iter().filter(|run| is_valid_id(run)) {
            match std::fs::remove_dir_all(self.database.run_folder(run)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
                _ => self.database.execute("DELETE FROM files WHERE run = ?", [run])?,
            }
        }
        let sql = format!("DELETE FROM runs WHERE {}", older_than(summaries.max(files)));
        self.database.execute(&sql, [&now])
    }

    /// If `run` has ended, sets the expiry date of its files, and of the files of the runs that it supersedes.
    pub(super) fn set_dates_after_end(&self, run: &str) -> Result<()> {
        if !self
            .database
            .has_row("SELECT 1 FROM runs WHERE run = ? AND ended IS NOT NULL", [run])?
        {
            return Ok(());
        }
        let related = "asked = (SELECT asked FROM runs WHERE run = ?1)
            OR routine = (SELECT routine FROM runs WHERE run = ?1)";
        self.set_dates("expires IS NULL", related, [run])
    }

    /// Sets the expiry date of the files that match `file_filter`, in the expirable runs that match `run_filter`.
    fn set_dates(&self, file_filter: &str, run_filter: &str, params: impl Params) -> Result<()> {
        let days = lock(&self.retention).files;
        let expirable = expirable_runs(run_filter);
        let sql = format!(
            "UPDATE files SET expires = (SELECT strftime('%Y-%m-%dT%H:%M:%fZ', ended, '+{days} days')
               FROM runs WHERE run = files.run)
             WHERE {file_filter} AND run IN ({expirable})"
        );
        self.database.execute(&sql, params)
    }
}

/// A query for the ids of the runs that match `filter` and may expire.
///
/// These never expire: open runs, failures with no later success of the same task, and the latest success of each
/// routine. The query uses window functions, since comparing runs in pairs would take quadratic time.
fn expirable_runs(filter: &str) -> String {
    format!(
        "SELECT run FROM (
          SELECT run, state, routine, started, ended,
            max(started) FILTER (WHERE state = 'done') OVER (PARTITION BY asked, feature, project) AS task_done,
            max(started) FILTER (WHERE state = 'done') OVER (PARTITION BY routine) AS routine_done
          FROM runs WHERE {filter})
        WHERE ended IS NOT NULL AND CASE
          WHEN state IN ('failed', 'unknown') THEN task_done > started
          WHEN state = 'done' AND routine IS NOT NULL THEN routine_done > started
          ELSE true END"
    )
}

/// A damaged id, such as an empty one or `..`, would name the folder of all runs or its parent.
fn is_valid_id(run: &str) -> bool {
    !run.is_empty() && run.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
}

#[cfg(test)]
mod tests {
    use hb_api::record::{RunKind, RunState};
    use jiff::SignedDuration;

    use super::*;
    use crate::records::{NewRun, Records};

    fn file_expiry(records: &Records, run: &str) -> Option<Timestamp> {
        records.files.of_run(run).unwrap()[0].expires
    }

    #[test]
    fn files_expire_after_a_month_and_runs_after_a_year_unless_exempt() {
        let home = tempfile::tempdir().unwrap();
        let records = Records::open(home.path()).unwrap();
        let runs = [
            ("fixed", "a", None, Some(RunState::Failed)),
            ("fix", "a", None, Some(RunState::Done)),
            ("unfixed", "a", None, Some(RunState::Failed)),
            ("unknown", "b", None, Some(RunState::Unknown)),
            ("earlier", "c", Some("daily"), Some(RunState::Done)),
            ("last", "c", Some("daily"), Some(RunState::Done)),
            ("live", "d", None, None),
        ];
        for (second, (id, asked, routine, end)) in (0..).zip(runs) {
            let kind = RunKind::Browse;
            let new = NewRun { id, name: "n", kind, asked, asked_by: "u", project: None, routine };
            records.runs.begin(&new).unwrap();
            let started = with_milliseconds(Timestamp::from_second(second).unwrap());
            let sql = "UPDATE runs SET started = ? WHERE run = ?";
            records.database.execute(sql, [&started, id]).unwrap();
            records.files.save(id, "pictures", "a.jpg", b"x").unwrap();
            end.inspect(|state| records.runs.end(id, *state, "").unwrap());
        }
        // The runs that still have their file, and the number of runs that are still listed.
        let after = |days: i64| {
            let then = Timestamp::now() + SignedDuration::from_hours(24 * days);
            records.expiry.remove_expired(then).unwrap();
            let listed = records.runs.list(None, 99).unwrap().into_iter().rev().map(|run| run.id);
            let has_file = |run: &String| records.folder(run).join("pictures/a.jpg").exists();
            (listed.clone().filter(has_file).collect::<Vec<_>>().join(" "), listed.count())
        };
        assert_eq!(after(29), ("fixed fix unfixed unknown earlier last live".into(), 7));
        assert!(file_expiry(&records, "fixed").is_some());
        assert!(file_expiry(&records, "unfixed").is_none());
        records.expiry.set_retention(Retention { files: 40, summaries: 1 }).unwrap();
        assert_eq!(after(39), ("fixed fix unfixed unknown earlier last live".into(), 7));
        records.expiry.set_retention(Retention::default()).unwrap();
        assert_eq!(after(31), ("unfixed unknown last live".into(), 7));
        assert!(records.files.of_run("fixed").unwrap().is_empty());
        assert_eq!(after(364).1, 7);
        assert_eq!(after(366), ("unfixed unknown last live".into(), 4));
    }

    /// SQLite's work at a daemon's start, and at a run's end, after `count` failures of one task.
    fn work_after_failures(count: u32) -> [u64; 2] {
        let home = tempfile::tempdir().unwrap();
        let records = Records::open(home.path()).unwrap();
        let sql = "WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
            INSERT INTO runs (run, name, feature, asked, asked_by, routine, state, started, ended)
            SELECT n, 'n', 'routine', 'a', 'u', 'daily', 'failed',
              strftime('%Y-%m-%dT%H:%M:%fZ', n, 'unixepoch'), '2020-01-01T00:00:00.000Z' FROM numbers";
        records.database.execute(sql, [count]).unwrap();
        let sql = "INSERT INTO files SELECT run, 'a', 1, '', NULL, NULL FROM runs";
        records.database.execute(sql, []).unwrap();
        let take_work = || std::mem::take(&mut *lock(&records.database.instructions));
        take_work();
        records.runs.without_end().unwrap();
        records.expiry.set_retention(Retention::default()).unwrap();
        records.expiry.remove_expired(Timestamp::now()).unwrap();
        let start = take_work();
        assert_eq!(records.runs.list(None, u32::MAX).unwrap().len(), count as usize + 1);
        take_work();
        records.runs.end(&count.to_string(), RunState::Failed, "").unwrap();
        assert!(file_expiry(&records, "0").is_none());
        records.runs.end(&count.to_string(), RunState::Done, "").unwrap();
        assert!(file_expiry(&records, "0").is_some());
        [start, take_work()]
    }

    #[test]
    fn work_of_a_start_and_of_an_end_is_linear_in_the_unfixed_failures() {
        for (few, many) in work_after_failures(300).into_iter().zip(work_after_failures(3000)) {
            assert!(few > 0 && many < few * 11, "{few} steps for 300 runs, and {many} for 3,000");
        }
    }

    #[test]
    fn folders_that_no_valid_record_names_are_kept() {
        let home = tempfile::tempdir().unwrap();
        let records = Records::open(home.path()).unwrap();
        std::fs::create_dir_all(records.folder("unlisted")).unwrap();
        let sql = "INSERT INTO runs (run, name, feature, asked, asked_by, state, started, ended)
            VALUES (?, 'n', 'browse', 'a', 'u', 'done', '', '2020-01-01T00:00:00.000Z')";
        for damaged in ["", ".", ".."] {
            records.database.execute(sql, [damaged]).unwrap();
        }
        records.expiry.remove_expired(Timestamp::now()).unwrap();
        assert!(records.folder("unlisted").exists());
    }
}
