//! Routines and their times, for `hb`. There is no I/O here, and nothing here is an interface for other programs.
#![doc(hidden)]
#![allow(missing_docs)]

mod playwright;
mod step;
mod words;

use std::collections::{BTreeMap, BTreeSet};

pub use hb_api::{Language, Timing};
use hb_browser::{Code, Fault, Result, clip};
use serde::{Deserialize, Serialize};

pub use crate::step::{Action, Step, Write};
pub use crate::words::Wording;

/// The version of the stored form.
pub const FORMAT: u32 = 1;

/// The values of a routine's inputs, by name.
pub type Inputs = BTreeMap<String, String>;

/// One version of a routine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Routine {
    pub format: u32,
    /// What its run was asked.
    pub task: String,
    pub from_run: String,
    pub steps: Vec<Step>,
    /// The sites that its run read.
    pub sites: BTreeSet<String>,
    /// Those that its pages asked for in vain.
    pub unread_sites: BTreeSet<String>,
    /// What its last page showed, as lines of an aria snapshot.
    pub ending: Vec<String>,
    /// For a desktop, in place of `steps`: what was done, in words, for a model to follow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<String>,
}

impl Routine {
    /// The error is a clause on what is wrong.
    pub fn parse(text: &str) -> Result<Self, String> {
        let wrong = |error: serde_json::Error| clip(&error.to_string(), 300);
        let format =
            serde_json::from_str::<serde_json::Value>(text).map_err(wrong)?.get("format").cloned();
        match format.filter(|it| *it != FORMAT) {
            Some(_) => {
                Err(format!("this hb reads only version {FORMAT} of its format, so upgrade hb"))
            }
            None => serde_json::from_str(text).map_err(wrong),
        }
    }

    /// Makes an input of each typed value, named after its field.
    pub fn name_inputs(&mut self) {
        let mut taken = BTreeSet::new();
        for step in &mut self.steps {
            let Some(base) = step.input_name() else { continue };
            let numbered = (1..).map(|n| if n == 1 { base.clone() } else { format!("{base}_{n}") });
            step.input = { numbered }.find(|name| taken.insert(name.clone()));
        }
    }

    /// Each input with the value that was typed. One that could not be kept has none.
    pub fn inputs(&self) -> Vec<(&str, Option<&str>)> {
        self.steps
            .iter()
            .filter_map(|step| Some((step.input.as_deref()?, step.action.typed())))
            .collect()
    }

    pub fn check_inputs(&self, given: &Inputs) -> Result<()> {
        let inputs = self.inputs();
        let wrong = |why: String| {
            let names: Vec<_> = inputs.iter().map(|(name, _)| *name).collect();
            let message =
                format!("The routine {why}. Its inputs are: [{}].", clip(&names.join(", "), 1000));
            Err(Fault::new(Code::Usage, message, "Give each as --input NAME=VALUE."))
        };
        if let Some(name) = given.keys().find(|name| !inputs.iter().any(|it| it.0 == *name)) {
            return wrong(format!("has no input \"{}\"", clip(name, 60)));
        }
        match inputs.iter().find(|(name, typed)| typed.is_none() && !given.contains_key(*name)) {
            Some((name, _)) => wrong(format!("needs the input \"{}\"", clip(name, 60))),
            None => Ok(()),
        }
    }

    /// The numbered list.
    pub fn in_words(&self, language: Language, given: &Inputs) -> Vec<String> {
        let steps = self.steps.iter().map(|it| it.in_words(language, given));
        let lines = steps.chain(self.plan.iter().map(|it| clip(it, usize::MAX)));
        lines.zip(1..).map(|(line, number)| format!("{number}. {line}")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routine_of_format_1_opens_whole_and_reads_in_both_languages() {
        let text = include_str!("format-1.json");
        let routine = Routine::parse(text).unwrap();
        assert_eq!(
            serde_json::json!(routine),
            serde_json::from_str::<serde_json::Value>(text).unwrap()
        );
        let given = Inputs::from([("name".into(), "Bo\u{1b}".into())]);
        let [english, japanese] =
            [Language::En, Language::Ja].map(|it| routine.in_words(it, &given));
        assert_eq!(english[1], r#"2. Fill the field "Name" with "Bo\u{1b}" (input name)."#);
        assert_eq!(
            english[2],
            r#"3. In tab 2: Click the button "Add" in the row with "Teapot" in the frame (2 of 3). Lasting: POST shop.test/order. The page may send: POST shop.test/seen."#
        );
        assert_eq!(japanese[1], r"2. 入力欄「Name」に「Bo\u{1b}」（変数 name）を入力する。");
        assert!(
            routine.check_inputs(&given).unwrap_err().message.contains("needs the input \"url\"")
        );
        assert!(
            Routine::parse(&text.replace("\"format\": 1", "\"format\": 2"))
                .unwrap_err()
                .contains("upgrade")
        );
    }
}
