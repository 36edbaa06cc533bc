//! The `--timeout` of a command.

use std::time::Duration;

use hb_api::{Code, Fault, Result, clip};

const MAX_SECONDS: f64 = 3600.0;

pub(crate) fn from_seconds(seconds: f64) -> Result<Duration> {
    if !(0.0..=MAX_SECONDS).contains(&seconds) {
        let message = format!("{seconds} is out of range for a timeout.");
        let next = "Give seconds, not milliseconds, from 0 to 3600.";
        return Err(Fault::new(Code::Usage, message, next));
    }
    Ok(Duration::from_secs_f64(seconds))
}

pub(crate) fn parse_seconds(text: &str) -> Result<f64> {
    text.trim().parse().map_err(|_| {
        let message = format!("\"{}\" is not a timeout.", clip(text, 40));
        Fault::new(Code::Usage, message, "Give a number of seconds.")
    })
}
