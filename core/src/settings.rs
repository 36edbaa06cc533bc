//! The person's own settings, in `settings.toml`. No project can change them.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use hb_browser::{Code, Fault, Result, clip};
use hb_model::Price;
use hb_records::Retention;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::home::{Home, read_plain_file, replace_file};

const FILE_NAME: &str = "settings.toml";
/// The last settings that hb could use, in `daemon/`. Only against these does a file show as cut.
const LAST_GOOD: &str = "settings.last";
const MEND: &str = "Mend that line. The file is TOML, with plain quotes round text.";
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    version: u32,
    browse: bool,
    desktop: bool,
    test: bool,
    pub(crate) backend: Backend,
    pub(crate) browser_image: Option<String>,
    pub(crate) desktop_image: Option<String>,
    pub(crate) resolve: Vec<String>,
    pub(crate) upstream_ca: Option<PathBuf>,
    pub(crate) max_runs: NonZeroU16,
    run_idle_seconds: NonZeroU32,
    daemon_idle_seconds: NonZeroU32,
    pub(crate) answer_days: Option<NonZeroU16>,
    keep_files_days: NonZeroU16,
    keep_summaries_days: NonZeroU16,
    pub(crate) model: String,
    pub(crate) max_steps: NonZeroU32,
    pub(crate) max_minutes: Amount,
    pub(crate) max_usd: Amount,
    pub(crate) max_usd_per_day: Amount,
    pub(crate) page_text_to: Vec<String>,
    pub(crate) pictures_to: Vec<String>,
    pub(crate) prices: BTreeMap<String, Price>,
    pub(crate) ci: Ci,
}

/// The person's yes for screen tests, on a machine where nobody is at a terminal.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Ci {
    /// The version of the notice that they agree to.
    pub(crate) test_notice: Option<u32>,
    /// The SHA-256 of each policy that they accept.
    pub(crate) policies: Vec<String>,
}

/// A number above 0.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Amount(pub(crate) f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        (number > 0.0 && number.is_finite())
            .then_some(Self(number))
            .ok_or("it must be a number above 0")
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Backend {
    Auto,
    Bubblewrap,
    Docker,
}

impl Default for Settings {
    fn default() -> Self {
        let days = |days| NonZeroU16::new(days).unwrap_or(NonZeroU16::MAX);
        let endpoints = vec!["api.anthropic.com".to_owned(), "localhost".into()];
        Self {
            version: VERSION,
            browse: true,
            desktop: true,
            test: true,
            backend: Backend::Auto,
            browser_image: None,
            desktop_image: None,
            resolve: Vec::new(),
            upstream_ca: None,
            max_runs: NonZeroU16::MIN.saturating_add(7),
            run_idle_seconds: NonZeroU32::MIN.saturating_add(1799),
            daemon_idle_seconds: NonZeroU32::MIN.saturating_add(59),
            answer_days: None,
            keep_files_days: days(Retention::default().files),
            keep_summaries_days: days(Retention::default().summaries),
            model: "claude-sonnet-5-5".into(),
            max_steps: NonZeroU32::MIN.saturating_add(49),
            max_minutes: Amount(15.0),
            max_usd: Amount(1.0),
            max_usd_per_day: Amount(10.0),
            page_text_to: endpoints.clone(),
            pictures_to: endpoints,
            prices: BTreeMap::new(),
            ci: Ci::default(),
        }
    }
}

impl Settings {
    pub(crate) fn is_on(&self, feature: crate::notice::Feature) -> bool {
        match feature {
            crate::notice::Feature::Browse => self.browse,
            crate::notice::Feature::Desktop => self.desktop,
            crate::notice::Feature::Test => self.test,
        }
    }

    pub(crate) fn load(home: &Home) -> Result<Self> {
        let (mut settings, _) = Self::read(home)?;
        settings.upstream_ca = settings.upstream_ca.map(|file| match file.strip_prefix("~") {
            Ok(rest) => std::env::home_dir().unwrap_or_default().join(rest),
            Err(_) => home.path().join(file),
        });
        Ok(settings)
    }

    /// Sets keys in the file, or with a null removes them. The rest stays as it was written.
    pub(crate) fn change(home: &Home, values: &Map<String, Value>) -> Result<Self> {
        let (_, before) = Self::read(home)?;
        let mut file: toml_edit::DocumentMut =
            before.parse().map_err(|_| bad(home, "it is no TOML", MEND))?;
        for (key, value) in values {
            let mut new: toml_edit::Value = match value {
                Value::Bool(on) => (*on).into(),
                Value::String(text) => text.trim().into(),
                Value::Number(number) => {
                    number.as_i64().map_or(number.as_f64().unwrap_or(-1.0).into(), Into::into)
                }
                Value::Array(texts) => texts.iter().filter_map(Value::as_str).collect(),
                _ => {
                    file.remove(key);
                    continue;
                }
            };
            if let Err(error) =
                toml::from_str::<Self>(&format!("{} = {new}", toml_edit::Key::new(key)))
            {
                let why = if value.is_number()
                    && !matches!(&**key, "max_minutes" | "max_usd" | "max_usd_per_day")
                {
                    "it is too large, or no whole number from 1 up"
                } else {
                    error.message()
                };
                let message = format!("`{}` cannot be that: {}.", clip(key, 40), clip(why, 200));
                return Err(Fault::new(
                    Code::Usage,
                    message,
                    "Give another value. Nothing was saved.",
                ));
            }
            match file.get_mut(key).and_then(toml_edit::Item::as_value_mut) {
                Some(old) => {
                    *new.decor_mut() = old.decor().clone();
                    *old = new;
                }
                None => drop(file.insert(key, new.into())),
            }
        }
        // An empty file would count as a damaged one.
        let after = Some(file.to_string()).filter(|text| !text.is_empty());
        let after = after.unwrap_or(format!("version = {VERSION}\n"));
        let settings = Self::parse(home, &after)?;
        replace_file(&home.path().join(FILE_NAME), after.as_bytes())?;
        keep_last_good(home, &after);
        Ok(settings)
    }

    /// The settings and their text, unless the file is wrong or seems to have been cut.
    fn read(home: &Home) -> Result<(Self, String)> {
        let copy = home.daemon(LAST_GOOD);
        let last_good = std::fs::read_to_string(&copy).unwrap_or_default();
        let put_back = format!("Copy the last good settings back from {}.", copy.display());
        let text = match text(home)? {
            Some(text) if text.is_empty() => {
                let first =
                    if last_good.is_empty() { "Put it back from a backup." } else { &put_back };
                let next =
                    format!("{first} Or, for the defaults, write `version = {VERSION}` in it.");
                return Err(bad(home, "it is empty, as after a crash or a full disk", &next));
            }
            text => text.unwrap_or_default(),
        };
        let parsed = Self::parse(home, &text);
        let is_cut_in_a_line = last_good.strip_prefix(&text).is_some_and(|lost| {
            let is_at_line_end =
                text.is_empty() || text.ends_with('\n') || lost.starts_with(['\r', '\n']);
            !is_at_line_end && !lost.trim().is_empty()
        });
        // The person may have removed a line. That is doubted only where it would cost records.
        let lost_key = parsed.as_ref().ok().zip(Self::parse(home, &last_good).ok()).and_then(
            |(now, before)| {
                let times = [
                    ("keep_files_days", now.keep_files_days, before.keep_files_days),
                    ("keep_summaries_days", now.keep_summaries_days, before.keep_summaries_days),
                ];
                times.into_iter().find(|(key, now, before)| now < before && !text.contains(key))
            },
        );
        let why = match lost_key {
            _ if is_cut_in_a_line => Some("its end is missing".into()),
            Some(_) if text.is_empty() => Some("it is missing".into()),
            Some((key, _, days)) => Some(format!("it has lost `{key} = {days}`")),
            None => None,
        };
        if let Some(why) = why {
            return Err(bad(
                home,
                &why,
                &format!("{put_back} Or, if you meant it so, remove that copy."),
            ));
        }
        let settings = parsed?;
        if text != last_good {
            keep_last_good(home, &text);
        }
        Ok((settings, text))
    }

    fn parse(home: &Home, text: &str) -> Result<Self> {
        let settings: Self = toml::from_str(text).map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            bad(home, &format!("line {}: {}", before.split('\n').count(), error.message()), MEND)
        })?;
        match settings.version {
            VERSION => Ok(settings),
            _ => Err(bad(home, "this hb reads only version 1 of its format", "Upgrade hb.")),
        }
    }

    pub(crate) fn retention(&self) -> Retention {
        Retention { files: self.keep_files_days.get(), summaries: self.keep_summaries_days.get() }
    }

    pub(crate) fn run_idle(&self) -> Duration {
        Duration::from_secs(self.run_idle_seconds.get().into())
    }

    pub(crate) fn daemon_idle(&self) -> Duration {
        Duration::from_secs(self.daemon_idle_seconds.get().into())
    }
}

/// `None` if there is no file.
fn text(home: &Home) -> Result<Option<String>> {
    let file = home.path().join(FILE_NAME);
    match read_plain_file(&file, MAX_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound && !file.is_symlink() => Ok(None),
        Err(error) => {
            Err(bad(home, &error.to_string(), "Check that it is a file that you can read."))
        }
        Ok(bytes) => hb_policy::saved_text(&bytes)
            .map(Some)
            .ok_or_else(|| bad(home, "it is not text", "Save it as UTF-8.")),
    }
}

/// An outdated copy would be worse than none.
fn keep_last_good(home: &Home, text: &str) {
    if replace_file(&home.daemon(LAST_GOOD), text.as_bytes()).is_err() {
        let _ = std::fs::remove_file(home.daemon(LAST_GOOD));
    }
}

fn bad(home: &Home, why: &str, next: &str) -> Fault {
    let message =
        format!("Cannot use {}: {}.", home.path().join(FILE_NAME).display(), clip(why, 300));
    Fault::new(Code::Usage, message, next)
}
