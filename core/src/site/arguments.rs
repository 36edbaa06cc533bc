//! The words after an adapter's name, as its arguments and hb's own options.

use std::collections::BTreeMap;

pub(crate) use hb_api::request::site::{Given, Word};
use hb_browser::{Code, Fault, Result, clip};

use super::format::Adapter;

/// hb's options. An adapter's argument of the same name goes first.
const OPTIONS: [&str; 3] = ["account", "run", "timeout"];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Arguments {
    pub(crate) values: BTreeMap<String, String>,
    pub(crate) options: BTreeMap<String, String>,
}

impl Adapter {
    pub(crate) fn read_arguments(&self, given: Given) -> Result<Arguments> {
        let is_rounded = match &given {
            Given::Words(words) => words.iter().any(Word::may_be_rounded),
            Given::Named(named) => named.values().any(Word::may_be_rounded),
        };
        if is_rounded {
            return Err(self.misused(
                "was given a number with too many digits to be exact. Give it as a string".into(),
            ));
        }
        let read = match given {
            Given::Words(words) => self.read_words(words.into_iter().map(String::from))?,
            Given::Named(named) => {
                let values = named.into_iter().map(|(name, word)| (name, word.into())).collect();
                Arguments { values, ..Arguments::default() }
            }
        };
        if let Some(name) = read.values.keys().find(|name| !self.takes(name)) {
            return Err(self.misused(format!("has no argument \"{}\"", clip(name, 60))));
        }
        let is_missing = |name: &String| read.values.get(name).is_none_or(String::is_empty);
        match self.parameters.iter().find(|it| it.required && is_missing(&it.name)) {
            Some(missing) => {
                Err(self.misused(format!("needs the argument \"{}\"", clip(&missing.name, 60))))
            }
            None => Ok(read),
        }
    }

    pub(crate) fn usage(&self) -> String {
        let words = self.parameters.iter().map(|it| match (clip(&it.name, 60), it.required) {
            (name, true) => format!(" <{name}>"),
            (name, false) => format!(" [{name}]"),
        });
        format!("hb site run {}{}", self.name, words.collect::<String>())
    }

    fn read_words(&self, mut words: impl Iterator<Item = String>) -> Result<Arguments> {
        let (mut read, mut plain) = (Arguments::default(), Vec::new());
        while let Some(word) = words.next() {
            let (name, value) = match word.strip_prefix("--") {
                None => {
                    plain.push(word);
                    continue;
                }
                Some("") => break,
                Some(flag) => match flag.split_once('=') {
                    Some((name, value)) => (name, Some(value.to_owned())),
                    // An empty variable in a shell leaves the next option where the value should be.
                    None => (
                        flag,
                        words
                            .next()
                            .filter(|it| !it.strip_prefix("--").is_some_and(|it| self.takes(it))),
                    ),
                },
            };
            let (is_option, shown) = (OPTIONS.contains(&name), clip(name, 60));
            let kept = match (self.takes(name), is_option) {
                (true, _) => &mut read.values,
                (false, true) => &mut read.options,
                (false, false) => return Err(self.misused(format!("has no argument \"{shown}\""))),
            };
            let value =
                value.ok_or_else(|| self.misused(format!("needs a value after --{shown}")))?;
            if kept.insert(name.into(), value).is_some() {
                return Err(self.misused(format!("was given --{shown} twice")));
            }
        }
        for word in plain.into_iter().chain(words) {
            let Some(free) = self.parameters.iter().find(|it| !read.values.contains_key(&it.name))
            else {
                let why = format!("has no argument left for \"{}\"", clip(&word, 60));
                return Err(self.misused(why + ". Put quotes round a value that has spaces"));
            };
            read.values.insert(free.name.clone(), word);
        }
        Ok(read)
    }

    fn takes(&self, name: &str) -> bool {
        self.parameters.iter().any(|it| it.name == name)
    }

    fn misused(&self, why: String) -> Fault {
        let next = "Give each argument by its name, or in the order of the usage.";
        Fault::new(Code::Usage, format!("{} {why}.", self.name), next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<String> {
        let file = r#"/* @meta {"args": {"q": {"required": true}, "n": "", "run": ""}} */ async function(a) {}"#;
        let words = line.split_whitespace().map(|word| Word::Text(word.into())).collect();
        let read =
            Adapter::parse(file.as_bytes(), "a").unwrap().read_arguments(Given::Words(words))?;
        Ok(format!("{:?} {:?}", read.values, read.options).replace('"', ""))
    }

    #[test]
    fn named_arguments_go_first_and_the_others_fill_the_gaps() {
        for (line, expected) in [
            ("tea -5", "{n: -5, q: tea} {}"),
            ("5 --q tea", "{n: 5, q: tea} {}"),
            ("--n=a=b --q --x", "{n: a=b, q: --x} {}"),
            ("--timeout 9 -- --q", "{q: --q} {timeout: 9}"),
            ("tea --run far", "{q: tea, run: far} {}"),
        ] {
            assert_eq!(read(line).unwrap(), expected);
        }
    }

    #[test]
    fn no_word_is_dropped_in_silence() {
        for (line, cause) in [
            ("--n 5", "needs the argument \"q\""),
            ("--q=", "needs the argument \"q\""),
            ("tea --count 5", "no argument \"count\""),
            ("tea --n", "needs a value"),
            ("--q --n 3", "needs a value after --q"),
            ("--q a --q b", "twice"),
            ("a b c d", "no argument left for \"d\""),
        ] {
            assert!(read(line).unwrap_err().message.contains(cause), "{line}");
        }
    }
}
