//! How long records are kept.

use std::io::ErrorKind;

use jiff::Timestamp;
use rusqlite::Params;

use crate::{Records, Result, lock, written};

/// A query for the runs that age, among those that match `scope`.
///
/// The others stay whatever their age: open runs, failures that no later run of the same task has
/// put right, and the last success of each routine. It sorts the runs, and never compares them in pairs.
fn aging(scope: &str) -> String {
    format!(
        "SELECT run FROM (
          SELECT run, state, routine, started, ended,
            max(started) FILTER (WHERE state = 'done') OVER (PARTITION BY asked, feature, project) AS task_done,
            max(started) FILTER (WHERE state = 'done') OVER (PARTITION BY routine) AS routine_done
          FROM runs WHERE {scope})
        WHERE ended IS NOT NULL AND CASE
          WHEN state IN ('failed', 'unknown') THEN task_done > started
          WHEN state = 'done' AND routine IS NOT NULL THEN routine_done > started
          ELSE true END"
    )
}

/// How many days after a run's end its parts are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Retention {
    /// Its folder.
    pub files: u16,
    /// The rest of its record. That never goes before its files.
    pub summaries: u16,
}

impl Default for Retention {
    fn default() -> Self {
        Self { files: 30, summaries: 365 }
    }
}

impl Records {
    /// Sets how long records are kept, those of earlier runs too.
    pub fn retain(&self, retention: Retention) -> Result<()> {
        *lock(&self.retention) = retention;
        self.date_files("true", "true", [])
    }

    /// Removes the files and the runs that have expired at `now`.
    ///
    /// It removes nothing if the database is damaged, and never a folder that the database does not know.
    pub fn expire(&self, now: Timestamp) -> Result<()> {
        self.check()?;
        self.date_files("expires IS NULL", "true", [])?;
        let (now, Retention { files, summaries }) = (written(now), *lock(&self.retention));
        let expired = |days: u16| {
            let aging = aging("true");
            format!(
                "ended <= strftime('%Y-%m-%dT%H:%M:%fZ', ?, '-{days} days') AND run IN ({aging})"
            )
        };
        for row in self.rows(&format!("SELECT run FROM runs WHERE {}", expired(files)), [&now])? {
            let run = row.get("run").and_then(|run| run.as_str());
            let Some(run) = run.filter(|run| is_folder_name(run)) else { continue };
            match std::fs::remove_dir_all(self.folder(run)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
                _ => self.execute("DELETE FROM files WHERE run = ?", [run])?,
            }
        }
        self.execute(&format!("DELETE FROM runs WHERE {}", expired(summaries.max(files))), [&now])
    }

    /// If `run` has ended, dates its files and those of the runs that it has put right or replaced.
    pub(crate) fn date_files_after(&self, run: &str) -> Result<()> {
        if self
            .rows("SELECT 1 AS found FROM runs WHERE run = ? AND ended IS NOT NULL", [run])?
            .is_empty()
        {
            return Ok(());
        }
        let related = "asked = (SELECT asked FROM runs WHERE run = ?1)
            OR routine = (SELECT routine FROM runs WHERE run = ?1)";
        self.date_files("expires IS NULL", related, [run])
    }

    /// Gives their expiry to the files that match `filter`, of the runs in `scope` that age.
    fn date_files(&self, filter: &str, scope: &str, params: impl Params) -> Result<()> {
        let (days, aging) = (lock(&self.retention).files, aging(scope));
        let sql = format!(
            "UPDATE files SET expires = (SELECT strftime('%Y-%m-%dT%H:%M:%fZ', ended, '+{days} days')
               FROM runs WHERE run = files.run)
             WHERE {filter} AND run IN ({aging})"
        );
        self.execute(&sql, params)
    }
}

/// A damaged id such as an empty one would name the folder of all runs, or one above it.
fn is_folder_name(run: &str) -> bool {
    !run.is_empty() && run.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::{NewRun, State};

    #[test]
    fn files_go_after_a_month_and_runs_after_a_year_but_for_those_that_stay() {
        let home = tempfile::tempdir().unwrap();
        let records = Records::open(home.path()).unwrap();
        let runs = [
            ("fixed", "a", None, Some(State::Failed)),
            ("fix", "a", None, Some(State::Done)),
            ("unfixed", "a", None, Some(State::Failed)),
            ("unknown", "b", None, Some(State::Unknown)),
            ("earlier", "c", Some("daily"), Some(State::Done)),
            ("last", "c", Some("daily"), Some(State::Done)),
            ("live", "d", None, None),
        ];
        for (number, (run, asked, routine, end)) in runs.into_iter().enumerate() {
            let new = NewRun {
                run,
                name: "n",
                feature: "browse",
                asked,
                asked_by: "u",
                project: None,
                routine: None,
            };
            records.begin(&new).unwrap();
            let sql = "UPDATE runs SET routine = ?, started = ? WHERE run = ?";
            records.execute(sql, (routine, number.to_string(), run)).unwrap();
            records.save_file(run, "pictures", "a.jpg", b"x").unwrap();
            end.inspect(|state| records.end(run, *state, "").unwrap());
        }
        let after = |days: i64| {
            records.expire(Timestamp::now() + SignedDuration::from_hours(24 * days)).unwrap();
            let listed = records.runs(None, 99).unwrap().into_iter().rev().map(|it| it.run);
            let has_file = |run: &String| records.folder(run).join("pictures/a.jpg").exists();
            (listed.clone().filter(has_file).collect::<Vec<_>>().join(" "), listed.count())
        };
        assert_eq!(after(29), ("fixed fix unfixed unknown earlier last live".into(), 7));
        assert!(records.details("fixed").unwrap()["files"][0]["expires"].is_string());
        assert!(records.details("unfixed").unwrap()["files"][0]["expires"].is_null());
        records.retain(Retention { files: 40, summaries: 1 }).unwrap();
        assert_eq!(after(39), ("fixed fix unfixed unknown earlier last live".into(), 7));
        records.retain(Retention::default()).unwrap();
        assert_eq!(after(31), ("unfixed unknown last live".into(), 7));
        assert_eq!(records.details("fixed").unwrap()["files"], serde_json::json!([]));
        assert_eq!(after(364).1, 7);
        assert_eq!(after(366), ("unfixed unknown last live".into(), 4));
    }

    /// The work of a daemon's start, and that of a run's end, after `count` failures of one task.
    fn work_after_failures(count: u32) -> [u64; 2] {
        let home = tempfile::tempdir().unwrap();
        let records = Records::open(home.path()).unwrap();
        let sql = "WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
            INSERT INTO runs (run, name, feature, asked, asked_by, routine, state, started, ended)
            SELECT n, 'n', 'routine', 'a', 'u', 'daily', 'failed', format('%05d', n), '2020-01-01T00:00:00.000Z' FROM numbers";
        records.execute(sql, [count]).unwrap();
        records
            .execute("INSERT INTO files SELECT run, 'a', 1, '', NULL, NULL FROM runs", [])
            .unwrap();
        let take_work = || std::mem::take(&mut *lock(&records.work));
        take_work();
        records.unended().unwrap();
        records.retain(Retention::default()).unwrap();
        records.expire(Timestamp::now()).unwrap();
        let start = take_work();
        assert_eq!(records.runs(None, u32::MAX).unwrap().len(), count as usize + 1);
        take_work();
        records.end(&count.to_string(), State::Failed, "").unwrap();
        assert!(records.details("0").unwrap()["files"][0]["expires"].is_null());
        records.end(&count.to_string(), State::Done, "").unwrap();
        assert!(records.details("0").unwrap()["files"][0]["expires"].is_string());
        [start, take_work()]
    }

    #[test]
    fn work_of_a_start_and_of_an_end_is_linear_in_the_unfixed_failures() {
        for (few, many) in work_after_failures(300).into_iter().zip(work_after_failures(3000)) {
            assert!(few > 0 && many < few * 11, "{few} steps for 300 runs, and {many} for 3,000");
        }
    }

    #[test]
    fn expiry_leaves_folders_that_no_sound_record_names() {
        let home = tempfile::tempdir().unwrap();
        let records = Records::open(home.path()).unwrap();
        std::fs::create_dir_all(records.folder("unlisted")).unwrap();
        let sql = "INSERT INTO runs (run, name, feature, asked, asked_by, state, started, ended)
            VALUES (?, 'n', 'browse', 'a', 'u', 'done', '', '2020-01-01T00:00:00.000Z')";
        for damaged in ["", ".", ".."] {
            records.execute(sql, [damaged]).unwrap();
        }
        records.expire(Timestamp::now()).unwrap();
        assert!(records.folder("unlisted").exists());
    }
}
