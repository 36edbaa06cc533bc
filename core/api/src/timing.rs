//! When a schedule fires.

use std::fmt;

use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Code, Fault, Language, Result, clip};

const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

const LONGEST: SignedDuration = SignedDuration::from_hours(366 * 24);

/// Schedules store this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Timing {
    /// By the clock on the wall of `zone`, on these days, where Monday is 0.
    At {
        time: Time,
        days: Vec<usize>,
        zone: String,
    },
    Every {
        seconds: i64,
    },
}

impl Timing {
    /// Reads a time as people type it. With no days it is every day, and with no zone it is this machine's.
    pub fn at(time: &str, days: Option<&str>, zone: Option<&str>) -> Result<Self> {
        let zone = match zone.map(str::trim) {
            Some(name) => TimeZone::get(name).ok(),
            None => TimeZone::try_system().ok(),
        };
        let zone = zone.as_ref().and_then(TimeZone::iana_name).ok_or_else(|| {
            let next = "Give --zone a name such as Europe/London or Asia/Tokyo. It needs the package tzdata.";
            Fault::new(Code::Usage, "That time zone is not known here.", next)
        })?;
        let time =
            read_time(time).ok_or_else(|| wrong(time, "time of day", "09:00, 17:30 or 5pm"))?;
        let days = days.unwrap_or("mon-sun");
        let days =
            read_days(days).ok_or_else(|| wrong(days, "list of days", "mon,thu or mon-fri"))?;
        Ok(Self::At { time, days, zone: zone.into() })
    }

    pub fn every(span: &str) -> Result<Self> {
        let span_read = span.trim().to_lowercase().parse::<SignedDuration>().ok();
        match span_read.filter(|it| it.as_secs() >= 1 && *it <= LONGEST) {
            Some(read) => Ok(Self::Every { seconds: read.as_secs() }),
            None => Err(wrong(
                span,
                "interval in hours, minutes or seconds, of up to a year",
                "30m or 6h. For days, use --at",
            )),
        }
    }

    /// The first time after `now`, for a schedule that was last due at `due`.
    ///
    /// A time that a change of the clocks skips comes as much later, and one that comes twice counts the first time.
    pub fn next(&self, due: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let after = due.max(now);
        match self {
            Self::Every { seconds } => {
                let steps = after.duration_since(due).as_secs().checked_div(*seconds)? + 1;
                due.checked_add(SignedDuration::from_secs(steps.checked_mul(*seconds)?))
                    .ok()
                    .filter(|it| *it > after)
            }
            Self::At { time, days, zone } => {
                let zone = TimeZone::get(zone).ok()?;
                let yesterday = zone.to_datetime(after).date().yesterday().ok()?;
                let dates =
                    std::iter::successors(Some(yesterday), |date| date.tomorrow().ok()).take(16);
                let dates = dates.filter(|date| {
                    days.contains(&(date.weekday().to_monday_zero_offset() as usize))
                });
                dates
                    .filter_map(|date| zone.to_timestamp(date.to_datetime(*time)).ok())
                    .find(|it| *it > after)
            }
        }
    }

    pub fn in_words(&self, language: Language) -> String {
        match (language, self) {
            (Language::En, _) => self.to_string(),
            (Language::Ja, Self::Every { seconds }) if seconds % 60 == 0 => {
                format!("{} 分ごと", seconds / 60)
            }
            (Language::Ja, Self::Every { seconds }) => format!("{seconds} 秒ごと"),
            (Language::Ja, Self::At { time, days, zone }) => {
                let names: Vec<_> = days
                    .iter()
                    .filter_map(|day| ["月", "火", "水", "木", "金", "土", "日"].get(*day).copied())
                    .collect();
                let days = if names.len() == DAYS.len() {
                    "毎日".into()
                } else {
                    format!("毎週 {}", names.join("・"))
                };
                format!("{days} {}（{zone}）", time.strftime("%H:%M"))
            }
        }
    }

    /// A moment on the schedule's own clock.
    pub fn show(&self, moment: Timestamp) -> String {
        let zone = match self {
            Self::At { zone, .. } => TimeZone::get(zone).unwrap_or(TimeZone::UTC),
            Self::Every { .. } => TimeZone::system(),
        };
        zone.to_datetime(moment).strftime("%a %Y-%m-%d %H:%M:%S ").to_string()
            + zone.iana_name().unwrap_or("local time")
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every { seconds } => write!(f, "every {:#}", SignedDuration::from_secs(*seconds)),
            Self::At { time, days, zone } => {
                let names: Vec<_> =
                    days.iter().filter_map(|day| DAYS.get(*day)?.get(..3)).collect();
                let days = if names.len() == DAYS.len() {
                    "every day".into()
                } else {
                    format!("on {}", names.join(","))
                };
                write!(f, "at {} {zone}, {days}", time.strftime("%H:%M"))
            }
        }
    }
}

fn read_time(typed: &str) -> Option<Time> {
    let narrow = |it: char| match it {
        '０'..='：' => char::from_u32(it as u32 - 0xfee0).unwrap_or(it),
        _ => it,
    };
    let text: String =
        typed.to_lowercase().chars().map(narrow).filter(|it| !it.is_whitespace()).collect();
    let half = [("am", 0), ("pm", 12)]
        .into_iter()
        .find_map(|(end, more)| Some((text.strip_suffix(end)?, more)));
    let clock = half.map_or(&*text, |it| it.0);
    let (hour, minute) = clock.split_once([':', '.']).or(half.map(|_| (clock, "00")))?;
    let (hour, minute): (i8, _) =
        (hour.parse().ok()?, minute.parse().ok().filter(|_| minute.len() == 2)?);
    let hour =
        half.map_or(Some(hour), |(_, more)| (1..=12).contains(&hour).then_some(hour % 12 + more))?;
    Time::new(hour, minute, 0, 0).ok()
}

fn read_days(typed: &str) -> Option<Vec<usize>> {
    let typed = typed.to_lowercase().replace("weekdays", "mon-fri").replace("weekends", "sat-sun");
    let day = |name: &str| {
        DAYS.iter().position(|day| name.trim().len() > 1 && day.starts_with(name.trim()))
    };
    let mut days = Vec::new();
    for part in typed.split(',').filter(|part| !part.trim().is_empty()) {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (day(first)?, day(last)?);
        days.extend((first..=first + (last + 7 - first) % 7).map(|it| it % 7));
    }
    days.sort_unstable();
    days.dedup();
    Some(days).filter(|it| !it.is_empty())
}

fn wrong(typed: &str, what: &str, like: &str) -> Fault {
    Fault::new(
        Code::Usage,
        format!("\"{}\" is no {what}.", clip(typed, 60)),
        format!("Write it like {like}."),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn firings(timing: &Timing, from: &str, count: usize) -> Vec<String> {
        let all = std::iter::successors(Some(from.parse().unwrap()), |due| timing.next(*due, *due));
        all.skip(1).take(count).map(|it| it.strftime("%m-%d %H:%M").to_string()).collect()
    }

    #[test]
    fn time_of_day_fires_once_on_each_day_across_changes_of_the_clocks() {
        let at = |time| Timing::at(time, None, Some("america/new_york")).unwrap();
        assert_eq!(firings(&at("9:00"), "2027-03-13T00:00Z", 2), ["03-13 14:00", "03-14 13:00"]);
        assert_eq!(
            firings(&at("2:30"), "2027-03-13T00:00Z", 3),
            ["03-13 07:30", "03-14 07:30", "03-15 06:30"]
        );
        assert_eq!(firings(&at("1:30"), "2027-11-07T00:00Z", 2), ["11-07 05:30", "11-08 06:30"]);
        let tokyo = Timing::at("０７：００", Some("Sun-Mon"), Some("Asia/Tokyo")).unwrap();
        assert_eq!(
            firings(&tokyo, "2027-01-01T00:00Z", 3),
            ["01-02 22:00", "01-03 22:00", "01-09 22:00"]
        );
    }

    #[test]
    fn clock_that_jumps_brings_no_time_twice_and_no_backlog() {
        let [due, early, late] =
            ["12:00", "03:00", "17:10"].map(|it| format!("2027-01-01T{it}Z").parse().unwrap());
        let hourly = Timing::every("1 hour").unwrap();
        assert_eq!(hourly.next(due, early).unwrap().to_string(), "2027-01-01T13:00:00Z");
        assert_eq!(hourly.next(due, late).unwrap().to_string(), "2027-01-01T18:00:00Z");
        let noon = Timing::at("12pm", None, Some("UTC")).unwrap();
        assert_eq!(noon.next(due, early).unwrap().to_string(), "2027-01-02T12:00:00Z");
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        assert_eq!(
            Timing::at(" 5:05 PM", Some("weekends, tu"), Some("UTC")).unwrap().to_string(),
            "at 17:05 UTC, on tue,sat,sun"
        );
        assert!(
            ["9", "24:00", "13pm", "9:5", ""]
                .iter()
                .all(|it| Timing::at(it, None, Some("UTC")).is_err())
        );
        assert!(
            ["t", "mon-", ""].iter().all(|it| Timing::at("9:00", Some(it), Some("UTC")).is_err())
        );
        assert!(["30", "0s", "-5m", "1d"].iter().all(|it| Timing::every(it).is_err()));
        assert!(Timing::at("9:00", None, Some("Tokyo")).is_err());
        assert_eq!(
            Timing::at("9:00", Some("mon,fri"), Some("UTC")).unwrap().in_words(Language::Ja),
            "毎週 月・金 09:00（UTC）"
        );
    }
}
