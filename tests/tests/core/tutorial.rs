//! Types the commands of `docs/tutorial.md` into the demo shell, and compares their output with the page.
//!
//! The commands are the lines of its `console` blocks that start with `$ `. In the output that follows
//! one, `…` stands for any text in a line, and a line with only `…` stands for any number of lines.

use std::process::Command;

use hb_tests::{Pty, binary};

const TUTORIAL: &str = include_str!("../../../docs/tutorial.md");
const SHELL_PROMPT: &str = "demo$ ";
const QUESTION: &str = "[y/n] ";
/// How the tutorial shows the shop's port, which differs each time.
const EXAMPLE_PORT: &str = "8080";

struct Example {
    command: &'static str,
    output: Vec<&'static str>,
}

fn examples() -> Vec<Example> {
    let blocks = TUTORIAL.split("```").filter_map(|block| block.strip_prefix("console\n"));
    let mut examples = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => examples.push(Example { command, output: Vec::new() }),
            None => examples.last_mut().unwrap().output.push(line),
        }
    }
    examples
}

struct DemoShell {
    terminal: Pty,
    port: String,
    commands_typed: usize,
    questions_answered: usize,
}

impl DemoShell {
    fn open() -> Self {
        let mut command = Command::new(binary("hb-demo"));
        command.arg("shell").env("TERM", "dumb").env("LC_ALL", "C.UTF-8");
        let terminal = Pty::start(&command);
        let greeting = terminal.screen.wait_for(SHELL_PROMPT);
        let after_host = greeting.split_once("localhost:").unwrap().1;
        let port = after_host.split_once('/').unwrap().0.to_owned();
        Self { terminal, port, commands_typed: 0, questions_answered: 0 }
    }

    /// Types the command and the answers that the page shows, and returns the lines that appeared.
    fn run(&mut self, example: &Example) -> Vec<String> {
        self.terminal.type_keys(&format!("{}\r", example.command));
        self.commands_typed += 1;
        for (_, answer) in example.output.iter().filter_map(|line| line.split_once(QUESTION)) {
            self.questions_answered += 1;
            self.terminal.answer(self.questions_answered, answer);
        }
        let screen = self.terminal.screen.wait_for_nth(SHELL_PROMPT, self.commands_typed + 1);
        let echo_and_output = screen.split(SHELL_PROMPT).nth(self.commands_typed).unwrap();
        let output = echo_and_output.lines().skip(1).map(visible_text);
        output.filter(|line| !line.is_empty()).collect()
    }
}

/// A line without the escape sequences by which hb resets the terminal before a question.
fn visible_text(line: &str) -> String {
    anstream::adapter::strip_str(line).to_string().replace('\r', "").trim_end().to_owned()
}

fn lines_match(patterns: &[String], lines: &[String]) -> bool {
    match (patterns, lines) {
        ([gap, rest @ ..], _) if gap == "…" => {
            (0..=lines.len()).any(|skipped| lines_match(rest, &lines[skipped..]))
        }
        ([pattern, patterns @ ..], [line, lines @ ..]) => {
            line_matches(pattern, line) && lines_match(patterns, lines)
        }
        _ => patterns.is_empty() && lines.is_empty(),
    }
}

fn line_matches(pattern: &str, line: &str) -> bool {
    let Some((start, rest_of_pattern)) = pattern.split_once('…') else { return pattern == line };
    line.strip_prefix(start).is_some_and(|rest| {
        let mut endings = (0..=rest.len()).filter_map(|skipped| rest.get(skipped..));
        endings.any(|ending| line_matches(rest_of_pattern, ending))
    })
}

#[test]
fn every_command_prints_what_the_tutorial_shows() {
    let examples = examples();
    assert!(!examples.is_empty(), "the tutorial has no commands");

    let mut shell = DemoShell::open();
    let mut differences = Vec::new();
    for example in &examples {
        let printed = shell.run(example);
        let shown = example.output.iter().filter(|line| !line.is_empty());
        let shown: Vec<_> = shown.map(|line| line.replace(EXAMPLE_PORT, &shell.port)).collect();
        if !lines_match(&shown, &printed) {
            differences.push(format!("$ {}\n{}", example.command, printed.join("\n")));
        }
    }
    // Exit before asserting, so that the demo stops its daemon and deletes its folder either way.
    shell.terminal.type_keys("exit\r");
    let (status, screen) = shell.terminal.finish();

    assert!(differences.is_empty(), "the tutorial differs from:\n\n{}", differences.join("\n\n"));
    assert_eq!(status, 0, "{screen}");
}
