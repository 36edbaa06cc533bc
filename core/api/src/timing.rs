//! When a schedule fires.

use std::fmt;

use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Code, Fault, Language, Result, clip};

const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const DAYS_IN_JAPANESE: [&str; 7] = ["月", "火", "水", "木", "金", "土", "日"];

const MAX_INTERVAL: SignedDuration = SignedDuration::from_hours(366 * 24);

/// Two weeks and a margin, so that a weekly schedule finds its day wherever the search starts.
const DAYS_SEARCHED: usize = 16;

/// When a schedule fires. This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Timing {
    /// At a local time in `zone`, on these days of the week, where Monday is 0.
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
    /// Parses a time as a user types it. The defaults are every day, and this machine's time zone.
    pub fn at(time: &str, days: Option<&str>, zone: Option<&str>) -> Result<Self> {
        let zone = match zone.map(str::trim) {
            Some(name) => TimeZone::get(name).ok(),
            None => TimeZone::try_system().ok(),
        };
        let zone = zone.as_ref().and_then(TimeZone::iana_name).ok_or_else(|| {
            let next = "Give --zone a name such as Europe/London or Asia/Tokyo. It needs the package tzdata.";
            Fault::new(Code::Usage, "That time zone is not known here.", next)
        })?;
        let time = parse_time(time)
            .ok_or_else(|| invalid(time, "a time of day", "09:00, 17:30 or 5pm"))?;
        let days = days.unwrap_or("mon-sun");
        let days = parse_days(days)
            .ok_or_else(|| invalid(days, "a list of days", "mon,thu or mon-fri"))?;
        Ok(Self::At { time, days, zone: zone.into() })
    }

    /// Parses an interval such as `30m`.
    pub fn every(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().parse::<SignedDuration>() {
            Ok(interval) if interval.as_secs() >= 1 && interval <= MAX_INTERVAL => {
                Ok(Self::Every { seconds: interval.as_secs() })
            }
            _ => {
                let expected = "an interval in hours, minutes or seconds, of up to a year";
                Err(invalid(text, expected, "30m or 6h. For days, use --at"))
            }
        }
    }

    /// The first firing after both `now` and `due`, which is when the schedule was last due.
    ///
    /// Missed firings are not made up for. A local time that daylight saving skips moves later by the
    /// length of the gap, and one that it repeats fires only the first time.
    pub fn next(&self, due: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let after = due.max(now);
        match self {
            Self::Every { seconds } => {
                let intervals = after.duration_since(due).as_secs().checked_div(*seconds)? + 1;
                let delay = SignedDuration::from_secs(intervals.checked_mul(*seconds)?);
                due.checked_add(delay).ok().filter(|firing| *firing > after)
            }
            Self::At { time, days, zone } => {
                let zone = TimeZone::get(zone).ok()?;
                let yesterday = zone.to_datetime(after).date().yesterday().ok()?;
                std::iter::successors(Some(yesterday), |date| date.tomorrow().ok())
                    .take(DAYS_SEARCHED)
                    .filter(|date| {
                        days.contains(&(date.weekday().to_monday_zero_offset() as usize))
                    })
                    .filter_map(|date| zone.to_timestamp(date.to_datetime(*time)).ok())
                    .find(|firing| *firing > after)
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
                let names: Vec<_> =
                    days.iter().filter_map(|day| DAYS_IN_JAPANESE.get(*day).copied()).collect();
                let days = if names.len() == DAYS.len() {
                    "毎日".into()
                } else {
                    format!("毎週 {}", names.join("・"))
                };
                format!("{days} {}（{zone}）", time.strftime("%H:%M"))
            }
        }
    }

    /// Formats `moment` in the schedule's time zone.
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
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every { seconds } => {
                write!(formatter, "every {:#}", SignedDuration::from_secs(*seconds))
            }
            Self::At { time, days, zone } => {
                let names: Vec<_> =
                    days.iter().filter_map(|day| DAYS.get(*day)?.get(..3)).collect();
                let days = if names.len() == DAYS.len() {
                    "every day".into()
                } else {
                    format!("on {}", names.join(","))
                };
                write!(formatter, "at {} {zone}, {days}", time.strftime("%H:%M"))
            }
        }
    }
}

/// Accepts `17:30`, `17.30`, `5pm` and `5:30 PM`, also in full-width digits.
fn parse_time(text: &str) -> Option<Time> {
    let to_ascii = |character: char| match character {
        '０'..='：' => char::from_u32(character as u32 - 0xfee0).unwrap_or(character),
        _ => character,
    };
    let text: String =
        text.to_lowercase().split_whitespace().flat_map(str::chars).map(to_ascii).collect();
    let (clock, hour_offset) = match (text.strip_suffix("am"), text.strip_suffix("pm")) {
        (Some(clock), _) => (clock, Some(0)),
        (_, Some(clock)) => (clock, Some(12)),
        _ => (&*text, None),
    };
    let (hour, minute) = clock.split_once([':', '.']).or(hour_offset.map(|_| (clock, "00")))?;
    let hour = match (hour.parse::<i8>().ok()?, hour_offset) {
        (hour, None) => hour,
        (hour @ 1..=12, Some(offset)) => hour % 12 + offset,
        _ => return None,
    };
    Time::new(hour, minute.parse().ok().filter(|_| minute.len() == 2)?, 0, 0).ok()
}

/// Accepts names of two letters or more, and ranges of them, which may wrap around the week's end.
fn parse_days(text: &str) -> Option<Vec<usize>> {
    let text = text.to_lowercase().replace("weekdays", "mon-fri").replace("weekends", "sat-sun");
    let index_of = |name: &str| {
        DAYS.iter().position(|day| name.trim().len() > 1 && day.starts_with(name.trim()))
    };
    let mut days = Vec::new();
    for range in text.split(',').filter(|range| !range.trim().is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (index_of(first)?, index_of(last)?);
        days.extend((first..=first + (last + 7 - first) % 7).map(|day| day % 7));
    }
    days.sort_unstable();
    days.dedup();
    (!days.is_empty()).then_some(days)
}

fn invalid(text: &str, expected: &str, example: &str) -> Fault {
    let message = format!("\"{}\" is not {expected}.", clip(text, 60));
    Fault::new(Code::Usage, message, format!("Write it like {example}."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utc(time: &str, days: Option<&str>) -> Result<Timing> {
        Timing::at(time, days, Some("UTC"))
    }

    fn new_years_day(time: &str) -> Timestamp {
        format!("2027-01-01T{time}Z").parse().unwrap()
    }

    /// The next firings, in UTC.
    fn firings(timing: &Timing, from: &str, count: usize) -> Vec<String> {
        let all = std::iter::successors(Some(from.parse().unwrap()), |due| timing.next(*due, *due));
        all.skip(1).take(count).map(|firing| firing.strftime("%m-%d %H:%M").to_string()).collect()
    }

    #[test]
    fn time_of_day_fires_once_a_day_across_daylight_saving_changes() {
        let at = |time| Timing::at(time, None, Some("america/new_york")).unwrap();
        assert_eq!(firings(&at("9:00"), "2027-03-13T00:00Z", 2), ["03-13 14:00", "03-14 13:00"]);
        assert_eq!(
            firings(&at("2:30"), "2027-03-13T00:00Z", 3),
            ["03-13 07:30", "03-14 07:30", "03-15 06:30"]
        );
        assert_eq!(firings(&at("1:30"), "2027-11-07T00:00Z", 2), ["11-07 05:30", "11-08 06:30"]);
    }

    #[test]
    fn days_of_the_week_are_those_of_the_schedules_zone() {
        let tokyo = Timing::at("０７：００", Some("Sun-Mon"), Some("Asia/Tokyo")).unwrap();
        assert_eq!(
            firings(&tokyo, "2027-01-01T00:00Z", 3),
            ["01-02 22:00", "01-03 22:00", "01-09 22:00"]
        );
        assert_eq!(tokyo.show(new_years_day("22:00")), "Sat 2027-01-02 07:00:00 Asia/Tokyo");
    }

    #[test]
    fn clock_that_is_set_back_repeats_no_firing() {
        let (due, now) = (new_years_day("12:00"), new_years_day("03:00"));
        assert_eq!(Timing::every("1 hour").unwrap().next(due, now), Some(new_years_day("13:00")));
        assert_eq!(
            utc("12pm", None).unwrap().next(due, now).unwrap().to_string(),
            "2027-01-02T12:00:00Z"
        );
    }

    #[test]
    fn missed_firings_are_skipped_and_an_interval_does_not_drift() {
        let (hourly, due) = (Timing::every("1h").unwrap(), new_years_day("12:00"));
        for (now, next) in [("12:00:01", "13:00"), ("13:00", "14:00"), ("17:10", "18:00")] {
            assert_eq!(hourly.next(due, new_years_day(now)), Some(new_years_day(next)), "{now}");
        }
        let weeks_later = "2027-02-10T13:00Z".parse().unwrap();
        let next = utc("12:00", Some("fri")).unwrap().next(due, weeks_later).unwrap();
        assert_eq!(next.to_string(), "2027-02-12T12:00:00Z");
    }

    #[test]
    fn damaged_stored_timing_never_fires() {
        let now = new_years_day("12:00");
        for stored in [
            r#"{"kind":"every","seconds":0}"#,
            r#"{"kind":"every","seconds":-5}"#,
            r#"{"kind":"every","seconds":9223372036854775807}"#,
            r#"{"kind":"at","time":"09:00:00","days":[7],"zone":"UTC"}"#,
            r#"{"kind":"at","time":"09:00:00","days":[0],"zone":"Nowhere"}"#,
        ] {
            assert_eq!(
                serde_json::from_str::<Timing>(stored).unwrap().next(now, now),
                None,
                "{stored}"
            );
        }
    }

    #[test]
    fn times_are_read_as_users_type_them() {
        for (time, days, expected) in [
            (" 5:05 PM", "weekends, tu", "at 17:05 UTC, on tue,sat,sun"),
            ("12am", "weekdays,sat-sun", "at 00:00 UTC, every day"),
            ("9.30", "fri-mon", "at 09:30 UTC, on mon,fri,sat,sun"),
        ] {
            assert_eq!(utc(time, Some(days)).unwrap().to_string(), expected);
        }
        let japanese = utc("9:00", Some("mon,fri")).unwrap().in_words(Language::Ja);
        assert_eq!(japanese, "毎週 月・金 09:00（UTC）");
    }

    #[test]
    fn ambiguous_or_impossible_times_are_refused() {
        for time in ["9", "24:00", "13pm", "9:5", ""] {
            assert!(utc(time, None).is_err(), "{time}");
        }
        for days in ["t", "mon-", ""] {
            assert!(utc("9:00", Some(days)).is_err(), "{days}");
        }
        for interval in ["30", "0s", "-5m", "1d", "9000h"] {
            assert!(Timing::every(interval).is_err(), "{interval}");
        }
        assert!(Timing::at("9:00", None, Some("Tokyo")).is_err());
    }
}
