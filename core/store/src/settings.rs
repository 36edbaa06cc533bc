//! The user's own settings, in `settings.toml`. No project can change them.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use hb_api::model::Price;
use hb_api::{Code, Fault, Feature, Result, clip};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toml_edit::DocumentMut;

use crate::disk::{read_text_file, replace_file};
use crate::home::Home;
use crate::records::Retention;

const FILE_NAME: &str = "settings.toml";

/// A copy of the last settings that loaded, in `daemon/`. A truncated file is detected by comparing the two.
const LAST_GOOD_COPY: &str = "settings.last";

const SYNTAX_ADVICE: &str = "Fix that line. The file is TOML, with straight quotes around text.";
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    version: u32,
    browse: bool,
    desktop: bool,
    test: bool,
    pub backend: BackendChoice,
    pub browser_image: Option<String>,
    pub desktop_image: Option<String>,
    pub resolve: Vec<String>,
    pub upstream_ca: Option<PathBuf>,
    pub user_agent: Option<String>,
    pub max_runs: NonZeroU16,
    run_idle_seconds: NonZeroU32,
    daemon_idle_seconds: NonZeroU32,
    pub answer_days: Option<NonZeroU16>,
    keep_files_days: NonZeroU16,
    keep_summaries_days: NonZeroU16,
    pub model: String,
    pub max_steps: NonZeroU32,
    pub max_minutes: PositiveNumber,
    pub max_usd: PositiveNumber,
    pub max_usd_per_day: PositiveNumber,
    pub page_text_to: Vec<String>,
    pub pictures_to: Vec<String>,
    pub prices: BTreeMap<String, Price>,
    pub ci: CiApprovals,
}

/// The user's approvals for Playwright tests, for a machine where nobody is at a terminal.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CiApprovals {
    /// The version of the notice that they agree to.
    pub test_notice: Option<u32>,
    /// The SHA-256 of each policy that they accept.
    pub policies: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct PositiveNumber(pub f64);

impl TryFrom<f64> for PositiveNumber {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        (number > 0.0 && number.is_finite())
            .then_some(Self(number))
            .ok_or("it must be a number above 0")
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BackendChoice {
    Auto,
    Bubblewrap,
    Docker,
    Kubernetes,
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
            backend: BackendChoice::Auto,
            browser_image: None,
            desktop_image: None,
            resolve: Vec::new(),
            upstream_ca: None,
            user_agent: None,
            max_runs: NonZeroU16::MIN.saturating_add(7),
            run_idle_seconds: NonZeroU32::MIN.saturating_add(1799),
            daemon_idle_seconds: NonZeroU32::MIN.saturating_add(59),
            answer_days: None,
            keep_files_days: days(Retention::default().files),
            keep_summaries_days: days(Retention::default().summaries),
            model: "claude-sonnet-5-5".into(),
            max_steps: NonZeroU32::MIN.saturating_add(49),
            max_minutes: PositiveNumber(15.0),
            max_usd: PositiveNumber(1.0),
            max_usd_per_day: PositiveNumber(10.0),
            page_text_to: endpoints.clone(),
            pictures_to: endpoints,
            prices: BTreeMap::new(),
            ci: CiApprovals::default(),
        }
    }
}

impl Settings {
    pub fn load(home: &Home) -> Result<Self> {
        let (mut settings, _) = SettingsFile::of(home).read()?;
        settings.upstream_ca = settings.upstream_ca.map(|file| match file.strip_prefix("~") {
            Ok(rest) => std::env::home_dir().unwrap_or_default().join(rest),
            Err(_) => home.path().join(file),
        });
        Ok(settings)
    }

    /// Sets keys in the file. A null removes its key. Comments and all other lines stay as they are.
    pub fn change(home: &Home, values: &Map<String, Value>) -> Result<Self> {
        let file = SettingsFile::of(home);
        let (_, before) = file.read()?;
        let mut document: DocumentMut =
            before.parse().map_err(|_| file.fault("it is not valid TOML", SYNTAX_ADVICE))?;
        for (key, value) in values {
            set_key(&mut document, key, value)?;
        }
        // An empty file would count as a damaged one.
        if document.to_string().is_empty() {
            document.insert("version", i64::from(VERSION).into());
        }
        file.write(&document.to_string())
    }

    pub fn is_on(&self, feature: Feature) -> bool {
        match feature {
            Feature::Browse => self.browse,
            Feature::Desktop => self.desktop,
            Feature::Test => self.test,
        }
    }

    pub fn retention(&self) -> Retention {
        Retention { files: self.keep_files_days.get(), summaries: self.keep_summaries_days.get() }
    }

    /// How long a run may be idle before it is stopped.
    pub fn run_idle(&self) -> Duration {
        Duration::from_secs(self.run_idle_seconds.get().into())
    }

    /// How long the daemon may be idle before it exits.
    pub fn daemon_idle(&self) -> Duration {
        Duration::from_secs(self.daemon_idle_seconds.get().into())
    }
}

fn set_key(document: &mut DocumentMut, key: &str, value: &Value) -> Result<()> {
    let mut new: toml_edit::Value = match value {
        Value::Bool(is_on) => (*is_on).into(),
        Value::String(text) => text.trim().into(),
        Value::Number(number) => {
            number.as_i64().map_or(number.as_f64().unwrap_or(-1.0).into(), Into::into)
        }
        Value::Array(texts) => texts.iter().filter_map(Value::as_str).collect(),
        Value::Null | Value::Object(_) => {
            document.remove(key);
            return Ok(());
        }
    };
    if let Err(error) = toml::from_str::<Settings>(&format!("{} = {new}", toml_edit::Key::new(key)))
    {
        let takes_fractions = matches!(key, "max_minutes" | "max_usd" | "max_usd_per_day");
        let cause = if value.is_number() && !takes_fractions {
            "it is too large, or is not a whole number from 1 up"
        } else {
            error.message()
        };
        let message = format!("`{}` cannot be that: {}.", clip(key, 40), clip(cause, 200));
        return Err(Fault::new(Code::Usage, message, "Give another value. Nothing was saved."));
    }
    match document.get_mut(key).and_then(toml_edit::Item::as_value_mut) {
        Some(old) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        None => drop(document.insert(key, new.into())),
    }
    Ok(())
}

/// `settings.toml`, and the copy that guards it against truncation.
struct SettingsFile {
    path: PathBuf,
    last_good_copy: PathBuf,
}

impl SettingsFile {
    fn of(home: &Home) -> Self {
        Self { path: home.path().join(FILE_NAME), last_good_copy: home.daemon(LAST_GOOD_COPY) }
    }

    /// The settings and their text. Fails if the file is invalid, or seems to have been truncated.
    fn read(&self) -> Result<(Settings, String)> {
        let last_good = std::fs::read_to_string(&self.last_good_copy).unwrap_or_default();
        let restore =
            format!("Copy the last good settings back from {}.", self.last_good_copy.display());
        let text = match self.text()? {
            Some(text) if text.is_empty() => {
                let restore =
                    if last_good.is_empty() { "Restore it from a backup." } else { &restore };
                let next =
                    format!("{restore} Or, for the defaults, write `version = {VERSION}` in it.");
                return Err(self.fault("it is empty, as after a crash or a full disk", &next));
            }
            text => text.unwrap_or_default(),
        };
        if let Some(loss) = self.loss_since(&last_good, &text) {
            let next = format!("{restore} Or, if the change is intended, remove that copy.");
            return Err(self.fault(&loss, &next));
        }
        let settings = self.parse(&text)?;
        if text != last_good {
            self.update_copy(&text);
        }
        Ok((settings, text))
    }

    fn write(&self, text: &str) -> Result<Settings> {
        let settings = self.parse(text)?;
        replace_file(&self.path, text.as_bytes())?;
        self.update_copy(text);
        Ok(settings)
    }

    /// Describes what `text` has lost, if the loss looks accidental.
    fn loss_since(&self, last_good: &str, text: &str) -> Option<String> {
        let ends_inside_a_line = last_good.strip_prefix(text).is_some_and(|lost| {
            let is_at_line_end =
                text.is_empty() || text.ends_with('\n') || lost.starts_with(['\r', '\n']);
            !is_at_line_end && !lost.trim().is_empty()
        });
        if ends_inside_a_line {
            return Some("its end is missing".into());
        }
        // The user may have removed a whole line on purpose. That is questioned only if records would expire sooner.
        let [now, before] = [self.parse(text).ok()?, self.parse(last_good).ok()?];
        let periods = [
            ("keep_files_days", now.keep_files_days, before.keep_files_days),
            ("keep_summaries_days", now.keep_summaries_days, before.keep_summaries_days),
        ];
        let (key, _, days) =
            periods.into_iter().find(|(key, now, before)| now < before && !text.contains(key))?;
        Some(if text.is_empty() {
            "it is missing".into()
        } else {
            format!("it has lost `{key} = {days}`")
        })
    }

    fn parse(&self, text: &str) -> Result<Settings> {
        let settings: Settings = toml::from_str(text).map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            let line = before.split('\n').count();
            self.fault(&format!("line {line}: {}", error.message()), SYNTAX_ADVICE)
        })?;
        match settings.version {
            VERSION => Ok(settings),
            _ => Err(self.fault("this hb reads only version 1 of its format", "Upgrade hb.")),
        }
    }

    /// `None` if there is no file.
    fn text(&self) -> Result<Option<String>> {
        match read_text_file(&self.path, MAX_BYTES) {
            Ok(text) => Ok(Some(text)),
            Err(error) if error.kind() == ErrorKind::NotFound && !self.path.is_symlink() => {
                Ok(None)
            }
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                Err(self.fault(&error.to_string(), "Save it as UTF-8."))
            }
            Err(error) => {
                Err(self.fault(&error.to_string(), "Check that it is a file that you can read."))
            }
        }
    }

    /// If the copy cannot be updated it is removed, since an outdated one would cause false alarms.
    fn update_copy(&self, text: &str) {
        if replace_file(&self.last_good_copy, text.as_bytes()).is_err() {
            let _ = std::fs::remove_file(&self.last_good_copy);
        }
    }

    fn fault(&self, cause: &str, next: &str) -> Fault {
        let message = format!("Cannot use {}: {}.", self.path.display(), clip(cause, 300));
        Fault::new(Code::Usage, message, next)
    }
}
