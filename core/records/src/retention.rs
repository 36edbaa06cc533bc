//! How long records are kept.

use std::io::ErrorKind;
use std::sync::PoisonError;

use jiff::Timestamp;

use crate::{Records, Result, written};

/// The runs that are kept whatever their age: failures that no later run of the same task has
/// put right, and the last success of each routine.
const STAYING: &str = "
    SELECT run FROM runs AS this WHERE ended IS NULL
      OR state IN ('failed', 'unknown') AND NOT EXISTS (
        SELECT 1 FROM runs WHERE state = 'done' AND started > this.started
          AND asked = this.asked AND feature = this.feature AND project IS this.project)
      OR state = 'done' AND routine IS NOT NULL AND NOT EXISTS (
        SELECT 1 FROM runs WHERE state = 'done' AND started > this.started
          AND routine = this.routine)";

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
        *self.retention.lock().unwrap_or_else(PoisonError::into_inner) = retention;
        self.date_files_where("true")
    }

    fn retention(&self) -> Retention {
        *self.retention.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes the files and the runs that have expired at `now`.
    pub fn expire(&self, now: Timestamp) -> Result<()> {
        self.date_files()?;
        let (now, Retention { files, summaries }) = (written(now), self.retention());
        let ended_before = |days: u16| {
            format!(
                "ended <= strftime('%Y-%m-%dT%H:%M:%fZ', ?, '-{days} days') AND run NOT IN ({STAYING})"
            )
        };
        for row in
            self.rows(&format!("SELECT run FROM runs WHERE {}", ended_before(files)), [&now])?
        {
            let Some(run) = row.get("run").and_then(|run| run.as_str()) else { continue };
            match std::fs::remove_dir_all(self.folder(run)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
                _ => self.execute("DELETE FROM files WHERE run = ?", [run])?,
            }
        }
        self.execute(
            &format!("DELETE FROM runs WHERE {}", ended_before(summaries.max(files))),
            [&now],
        )
    }

    /// Gives their expiry to the files of each run that does not stay.
    pub(crate) fn date_files(&self) -> Result<()> {
        self.date_files_where("expires IS NULL")
    }

    fn date_files_where(&self, filter: &str) -> Result<()> {
        let days = self.retention().files;
        let sql = format!(
            "UPDATE files SET expires = (SELECT strftime('%Y-%m-%dT%H:%M:%fZ', ended, '+{days} days')
               FROM runs WHERE run = files.run)
             WHERE {filter} AND run NOT IN ({STAYING})"
        );
        self.execute(&sql, [])
    }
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
}
