//! Parses the words after an adapter's name into its arguments and hb's own options.

use std::collections::BTreeMap;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Command};
use hb_api::adapter::AdapterUsage;
use hb_api::request::site::{RawArgument, RawArguments};
use hb_api::{Code, Fault, Result, clip};

use super::format::Adapter;

/// hb's own options. An adapter's parameter of the same name takes precedence.
const OPTIONS: [&str; 4] = ["account", "at", "run", "timeout"];

/// The id of the words after `--`. Like those of the other positional words, it has a `=`, which no flag's id has.
const AFTER_DASHES: &str = "=rest";

#[derive(Debug, Default, PartialEq)]
pub struct Arguments {
    /// The adapter's arguments, by name.
    pub values: BTreeMap<String, String>,
    /// hb's own options, by name.
    pub options: BTreeMap<String, String>,
}

impl Adapter {
    pub fn read_arguments(&self, given: RawArguments) -> Result<Arguments> {
        let is_rounded = match &given {
            RawArguments::Words(words) => words.iter().any(RawArgument::may_be_rounded),
            RawArguments::Named(named) => named.values().any(RawArgument::may_be_rounded),
        };
        if is_rounded {
            let problem =
                "was given a number with too many digits to be exact. Give it as a string";
            return Err(self.usage_error(problem));
        }
        let arguments = match given {
            RawArguments::Words(words) => {
                self.parse_words(words.into_iter().map(String::from).collect())?
            }
            RawArguments::Named(named) => {
                let values = named.into_iter().map(|(name, word)| (name, word.into())).collect();
                Arguments { values, ..Arguments::default() }
            }
        };
        if let Some(name) = arguments.values.keys().find(|name| !self.has_parameter(name)) {
            return Err(self.unknown_argument(name));
        }
        let mut required = self.parameters.iter().filter(|parameter| parameter.required);
        match required
            .find(|needed| arguments.values.get(&needed.name).is_none_or(String::is_empty))
        {
            Some(missing) => {
                Err(self
                    .usage_error(&format!("needs the argument \"{}\"", clip(&missing.name, 60))))
            }
            None => Ok(arguments),
        }
    }

    pub fn how_to_call(&self) -> AdapterUsage {
        AdapterUsage {
            usage: self.usage().into(),
            args: self.parameters.clone().into(),
            example: self.example.clone().map(Into::into),
        }
    }

    pub fn usage(&self) -> String {
        let words = self.parameters.iter().map(|parameter| match clip(&parameter.name, 60) {
            name if parameter.required => format!(" <{name}>"),
            name => format!(" [{name}]"),
        });
        format!("hb site run {}{}", self.name, words.collect::<String>())
    }

    /// Flags set their parameters first. The positional words then fill the remaining ones, in order.
    fn parse_words(&self, words: Vec<String>) -> Result<Arguments> {
        let matches = self
            .command()
            .try_get_matches_from(&words)
            .map_err(|error| self.parse_error(&error, &words))?;
        let mut positional: Vec<_> = self.slots().flat_map(|id| values(&matches, &id)).collect();
        // A positional word may start with a dash, so clap takes an unknown flag for one.
        if let Some(flag) = positional.iter().find_map(|word| word.strip_prefix("--")) {
            return Err(self.unknown_argument(flag.split('=').next().unwrap_or(flag)));
        }
        positional.extend(values(&matches, AFTER_DASHES));
        let mut arguments = Arguments::default();
        for name in self.flags() {
            let Some(value) = values(&matches, name).pop() else { continue };
            // An empty shell variable leaves the next flag where the value should be.
            let is_next_flag =
                value.strip_prefix("--").is_some_and(|flag| self.has_parameter(flag))
                    && !words.contains(&format!("--{name}={value}"));
            if is_next_flag {
                return Err(self.missing_value(&format!("--{name}")));
            }
            let map = if self.has_parameter(name) {
                &mut arguments.values
            } else {
                &mut arguments.options
            };
            map.insert(name.into(), value);
        }
        for word in positional {
            let mut names = self.parameters.iter().map(|parameter| &parameter.name);
            let free = names.find(|name| !arguments.values.contains_key(*name));
            arguments.values.insert(free.ok_or_else(|| self.extra_word(&word))?.clone(), word);
        }
        Ok(arguments)
    }

    fn command(&self) -> Command {
        let flag = |name: &str| {
            Arg::new(name.to_owned())
                .long(name.to_owned())
                .value_name("VALUE")
                .allow_hyphen_values(true)
        };
        // Each positional word has an argument of its own, since a list of them would swallow the flags after it.
        let slot = |id: String| Arg::new(id).allow_hyphen_values(true);
        Command::new("adapter")
            .no_binary_name(true)
            .disable_help_flag(true)
            .args(self.flags().map(flag))
            .args(self.slots().map(slot))
            .arg(Arg::new(AFTER_DASHES).action(ArgAction::Append).last(true))
    }

    /// The names that can be given as `--NAME`. Other parameters can be given by position.
    fn flags(&self) -> impl Iterator<Item = &str> {
        let parameters = self.parameters.iter().map(|parameter| &*parameter.name);
        let options = OPTIONS.into_iter().filter(|name| !self.has_parameter(name));
        parameters
            .filter(|name| !name.is_empty() && !name.starts_with('-') && !name.contains('='))
            .chain(options)
    }

    /// The ids of the positional words.
    fn slots(&self) -> impl Iterator<Item = String> {
        (0..self.parameters.len()).map(|index| format!("={index}"))
    }

    fn has_parameter(&self, name: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter.name == name)
    }

    /// clap's own messages would show its usage line, with the ids of the positional words.
    fn parse_error(&self, error: &clap::Error, words: &[String]) -> Fault {
        // A misspelled flag and its value count as two positional words, so it is the likely cause of any error.
        let before_dashes = words.iter().take_while(|word| *word != "--");
        let mut names = before_dashes.filter_map(|word| word.strip_prefix("--")?.split('=').next());
        if let Some(name) = names.find(|name| self.flags().all(|flag| flag != *name)) {
            return self.unknown_argument(name);
        }
        let word = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
        let flag = word.strip_suffix(" <VALUE>").unwrap_or(&word);
        match (error.kind(), word.strip_prefix("--")) {
            (ErrorKind::ArgumentConflict, _) => {
                self.usage_error(&format!("was given {} twice", clip(flag, 62)))
            }
            (ErrorKind::InvalidValue, _) => self.missing_value(flag),
            (_, Some(name)) => self.unknown_argument(name),
            (_, None) => self.extra_word(&word),
        }
    }

    fn unknown_argument(&self, name: &str) -> Fault {
        self.usage_error(&format!("has no argument \"{}\"", clip(name, 60)))
    }

    fn missing_value(&self, flag: &str) -> Fault {
        self.usage_error(&format!("needs a value after {}", clip(flag, 62)))
    }

    fn extra_word(&self, word: &str) -> Fault {
        let word = clip(word, 60);
        self.usage_error(&format!(
            "has no argument left for \"{word}\". Put quotes around a value that has spaces"
        ))
    }

    fn usage_error(&self, problem: &str) -> Fault {
        let next = "Give each argument by its name, or in the order of the usage.";
        Fault::new(Code::Usage, format!("{} {problem}.", self.name), next)
    }
}

fn values(matches: &ArgMatches, id: &str) -> Vec<String> {
    matches.get_many(id).into_iter().flatten().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<String> {
        let file = r#"/* @meta {"args": {"q": {"required": true}, "n": "", "run": ""}} */ async function(a) {}"#;
        let words = line.split_whitespace().map(|word| RawArgument::Text(word.into())).collect();
        let read = Adapter::parse(file.as_bytes(), "a")
            .unwrap()
            .read_arguments(RawArguments::Words(words))?;
        Ok(format!("{:?} {:?}", read.values, read.options).replace('"', ""))
    }

    #[test]
    fn named_arguments_go_first_and_positional_ones_fill_the_rest() {
        for (line, expected) in [
            ("tea -5", "{n: -5, q: tea} {}"),
            ("5 --q tea", "{n: 5, q: tea} {}"),
            ("--n=a=b --q --x", "{n: a=b, q: --x} {}"),
            ("--timeout 9 -- --q", "{q: --q} {timeout: 9}"),
            ("-x -h", "{n: -h, q: -x} {}"),
            ("-x --n 1", "{n: 1, q: -x} {}"),
            ("--q -- help", "{n: help, q: --} {}"),
            ("--q=--n", "{q: --n} {}"),
            ("a -- b --", "{n: b, q: a, run: --} {}"),
            ("tea --run far", "{q: tea, run: far} {}"),
        ] {
            assert_eq!(read(line).unwrap(), expected);
        }
    }

    #[test]
    fn word_that_fits_no_parameter_is_an_error() {
        for (line, cause) in [
            ("--n 5", "needs the argument \"q\""),
            ("--q=", "needs the argument \"q\""),
            ("tea --count 5", "no argument \"count\""),
            ("tea --n", "needs a value"),
            ("--q --n 3", "needs a value after --q"),
            ("--q a --q b", "twice"),
            ("tea --count=5", "no argument \"count\""),
            ("a b --count 5", "no argument \"count\""),
            ("a b c --count", "no argument \"count\""),
            ("a b c d e f", "no argument left for \"d\""),
            ("a b c d", "no argument left for \"d\""),
        ] {
            assert!(read(line).unwrap_err().message.contains(cause), "{line}");
        }
    }
}
