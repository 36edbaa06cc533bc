//! A routine, as `routine.json` stores it.

use std::collections::BTreeSet;

use hb_api::{Code, Fault, Language, Result, clip};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::describe::describe_step;
use crate::playwright;
use crate::step::{Inputs, RoutineStep};

/// The version of the stored format.
pub const FORMAT: u32 = 1;

/// One version of a routine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Routine {
    pub format: u32,
    /// What the recorded run was asked to do.
    pub task: String,
    pub from_run: String,
    pub steps: Vec<RoutineStep>,
    /// The sites that the recorded run read.
    pub sites: BTreeSet<String>,
    /// The sites that its pages requested, but that the proxy did not let them reach.
    pub unread_sites: BTreeSet<String>,
    /// What its last page showed, as lines of an ARIA snapshot.
    pub ending: Vec<String>,
    /// A desktop routine has this instead of `steps`: a description of what was done, for a model to follow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<String>,
}

/// Read before the rest, which a later format may have changed.
#[derive(Deserialize)]
struct FormatField {
    format: Option<Value>,
}

impl Routine {
    /// The error is a clause for the caller's message.
    pub fn parse(text: &str) -> Result<Self, String> {
        let invalid = |error: serde_json::Error| clip(&error.to_string(), 300);
        let FormatField { format } = serde_json::from_str(text).map_err(invalid)?;
        if format.is_some_and(|format| format != FORMAT) {
            return Err(format!(
                "this hb reads only version {FORMAT} of its format, so upgrade hb"
            ));
        }
        serde_json::from_str(text).map_err(invalid)
    }

    /// Turns each typed value into an input, named after its field.
    pub fn name_inputs(&mut self) {
        let mut taken = BTreeSet::new();
        for step in &mut self.steps {
            let Some(base) = step.input_name() else { continue };
            let numbered = (2..).map(|number| format!("{base}_{number}"));
            let mut names = [base.clone()].into_iter().chain(numbered);
            step.input = names.find(|name| taken.insert(name.clone()));
        }
    }

    /// The name and default of each input. There is no default if the recorded value looked like a secret.
    pub fn inputs(&self) -> Vec<(&str, Option<&str>)> {
        self.steps.iter().filter_map(RoutineStep::input_with_default).collect()
    }

    /// Fails if `given` has an unknown input, or lacks one that has no default.
    pub fn check_inputs(&self, given: &Inputs) -> Result<()> {
        let inputs = self.inputs();
        let names: Vec<_> = inputs.iter().map(|(name, _)| *name).collect();
        let unknown = given.keys().find(|name| !names.contains(&name.as_str()));
        let missing =
            inputs.iter().find(|(name, default)| default.is_none() && !given.contains_key(*name));
        let problem = match (unknown, missing) {
            (Some(name), _) => format!("has no input \"{}\"", clip(name, 60)),
            (None, Some((name, _))) => format!("needs the input \"{}\"", clip(name, 60)),
            (None, None) => return Ok(()),
        };
        let names = clip(&names.join(", "), 1000);
        let message = format!("The routine {problem}. Its inputs are: [{names}].");
        Err(Fault::new(Code::Usage, message, "Give each as --input NAME=VALUE."))
    }

    /// The steps as a numbered list of sentences.
    pub fn in_words(&self, language: Language, given: &Inputs) -> Vec<String> {
        let steps = self.steps.iter().map(|step| describe_step(step, language, given));
        let lines = steps.chain(self.plan.iter().map(|line| hb_policy::inert(line)));
        lines.zip(1..).map(|(line, number)| format!("{number}. {line}")).collect()
    }

    /// A JavaScript module that exports `defaults` and `run(page, inputs)`, which returns the last page.
    pub fn playwright(&self) -> String {
        playwright::module(&self.steps)
    }

    /// A file for Playwright Test.
    pub fn playwright_test(&self, name: &str) -> String {
        playwright::test_file(name, &self.steps, &self.ending)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("format-1.json");

    #[test]
    fn routine_of_format_1_is_read_and_written_without_loss() {
        let written = serde_json::to_value(Routine::parse(STORED).unwrap()).unwrap();
        assert_eq!(written, serde_json::from_str::<Value>(STORED).unwrap());
    }

    #[test]
    fn later_format_asks_for_an_upgrade() {
        let error = Routine::parse(&STORED.replace("\"format\": 1", "\"format\": 2")).unwrap_err();
        assert!(error.contains("upgrade"), "{error}");
    }

    #[test]
    fn steps_are_described_in_both_languages_with_the_given_inputs() {
        let routine = Routine::parse(STORED).unwrap();
        let given = Inputs::from([("name".into(), "Bo\u{1b}".into())]);
        let english = routine.in_words(Language::En, &given);
        assert_eq!(english[1], r#"2. Fill the field "Name" with "Bo\u{1b}" (input name)."#);
        assert_eq!(
            english[2],
            r#"3. In tab 2: Click the button "Add" in the row with "Teapot" in the frame (2 of 3). Sends: POST shop.test/order. The page may send: POST shop.test/seen."#
        );
        let japanese = routine.in_words(Language::Ja, &given);
        assert_eq!(japanese[1], r"2. 入力欄「Name」に「Bo\u{1b}」（変数 name）を入力する。");
    }

    #[test]
    fn unknown_and_missing_inputs_are_named() {
        let routine = Routine::parse(STORED).unwrap();
        let check = |name: &str| routine.check_inputs(&Inputs::from([(name.into(), "x".into())]));
        assert!(check("name").unwrap_err().message.contains("needs the input \"url\""));
        assert!(check("nme").unwrap_err().message.contains("has no input \"nme\""));
        assert_eq!(check("url"), Ok(()));
    }
}
