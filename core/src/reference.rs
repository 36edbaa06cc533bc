//! Pins what the tables of commands give: the reference page, and the MCP tools. `HB_BLESS=1` rewrites both.

use std::path::Path;

use clap::{Arg, Command, CommandFactory};

use crate::cli::Cli;
use crate::mcp::{ToolSet, tools};

const HEAD: &str = "# Commands of hb

This page is made from the table of commands. [The core](../guides/agent-browser.md) says how they work together. Over MCP, a command's
arguments have the names that stand here, in lower case and with `_` for `-`. `--header` is the list `headers`, and `--input` the object `inputs`.

";

fn usage(argument: &Arg) -> String {
    let name = argument.get_id().as_str().trim_start_matches("r#").to_uppercase();
    let choices: Vec<_> =
        argument.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).collect();
    let value = argument.get_value_names().and_then(<[_]>::first).map_or(name, ToString::to_string);
    match argument.get_long() {
        Some(long) if argument.get_action().takes_values() => format!("--{long} {value}"),
        Some(long) => format!("--{long}"),
        None if choices.is_empty() => value,
        None => format!("{value} ({})", choices.join(", ")),
    }
}

fn describe(command: &Command, path: &str, page: &mut String) {
    let tool = path.trim_start_matches("hb ").replace([' ', '-'], "_");
    let is_tool = tools::all(ToolSet::All).iter().any(|known| known.name == tool);
    let tool = if is_tool { format!(" MCP: `{tool}`.") } else { String::new() };
    let level =
        if command.has_subcommands() || path.matches(' ').count() < 2 { "##" } else { "###" };
    *page += &format!("{level} `{path}`\n\n{}.{tool}\n\n", command.get_about().unwrap());
    for argument in command.get_arguments() {
        let need = if argument.is_required_set() { ", required" } else { "" };
        *page += &format!("- `{}`{need}: {}\n", usage(argument), argument.get_help().unwrap());
    }
    *page = page.trim_end().to_owned() + "\n\n";
    for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
        describe(inner, &format!("{path} {}", inner.get_name()), page);
    }
}

fn assert_golden(path: &str, made: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("HB_BLESS").is_some() {
        std::fs::write(&path, made).unwrap();
    }
    let kept = std::fs::read_to_string(&path).unwrap();
    let diff = similar::TextDiff::from_lines(kept.as_str(), made).unified_diff().to_string();
    assert!(
        diff.is_empty(),
        "{} differs. If that is meant, set HB_BLESS=1:\n{diff}",
        path.display()
    );
}

#[test]
fn reference_page_is_that_of_the_table() {
    Cli::command().debug_assert();
    let mut page = HEAD.to_owned();
    describe(&Cli::command(), "hb", &mut page);
    assert_golden("../docs/reference/hb-commands.md", &format!("{}\n", page.trim_end()));
}

#[test]
fn mcp_tools_keep_their_schemas() {
    let tools = tools::all(ToolSet::All);
    let commands = Cli::command().find_subcommand("browser").unwrap().get_subcommands().count();
    assert_eq!(
        tools.iter().filter(|tool| tool.name.starts_with(tools::BROWSER_PREFIX)).count(),
        commands
    );
    let lines = tools.iter().map(|tool| serde_json::to_value(tool).unwrap().to_string() + "\n");
    assert_golden("../tests/golden/mcp-tools.jsonl", &lines.collect::<String>());
}
