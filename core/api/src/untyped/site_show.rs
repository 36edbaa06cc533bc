//! The replies of `hb site` as text. All of this stands inside the fence.

use serde_json::Value;

use super::show::{self, field, words};
use crate::{ExactJson, MAX_CHARS};

pub(super) fn data(all: &Value) -> String {
    let rows = |key: &str, row: &dyn Fn(&Value) -> String| -> String {
        let rows = all.get(key).and_then(Value::as_array).into_iter().flatten();
        rows.map(|it| row(it).trim_end().to_owned() + "\n").collect()
    };
    let line = |key: &str, form: &str| match all.get(key) {
        None | Some(Value::Null) => String::new(),
        Some(_) => words(form, all) + "\n",
    };
    let none = |key: &str| match all.get(key).and_then(Value::as_array) {
        Some(rows) if rows.is_empty() => format!("No {key}.\n"),
        _ => String::new(),
    };
    let parameter = |it: &Value| {
        let need = if it.get("required").is_some_and(|it| it == true) { " (required)" } else { "" };
        format!("  --{}{need}  {}", field(it, "name"), field(it, "description"))
    };
    [
        line("arguments", "{adapter} {arguments}, in the run {run}:"),
        line("hint", "Hint: {hint}"),
        all.get("data").filter(|_| all.get("preview").is_none()).map(result).unwrap_or_default(),
        line("preview", "{preview}…"),
        all.get("approval").map(|_| adapter(all) + "\n").unwrap_or_default(),
        line("usage", "Usage: {usage}"),
        rows("args", &parameter),
        line("example", "Example: {example}"),
        line("file", "File: {file}\nSHA-256: {sha256}"),
        rows("overrides", &|it| format!("It overrides the one of {}.", show::plain(it))),
        rows("grants", &|it| words("Granted: {kind} {target}", it)),
        none("adapters") + &rows("adapters", &adapter),
        rows("lacking", &|it| words("No adapter for {site} (runs: {runs})", it)),
        rows("broken", &|it| words("Broken: {file}: {error}", it)),
        none("sources")
            + &rows("sources", &|it| words("{name}  {url}  {commit}  adapters: {count}", it)),
        rows("updates", &update),
        rows("withheld", &|it| words("Not sent: {kind} {method} {url}", it) + &grant(it, ". ")),
        all.get("hold")
            .map(|hold| grant(hold, ""))
            .filter(|it| !it.is_empty())
            .map(|it| it + "\n")
            .unwrap_or_default(),
    ]
    .concat()
}

fn adapter(row: &Value) -> String {
    let reach =
        if row.get("read_only").is_some_and(|it| it == true) { "read-only" } else { "may write" };
    let approval = match &*field(row, "approval") {
        "new" => ", not approved yet",
        "changed" => ", changed since its approval",
        _ => "",
    };
    let domain = Some(field(row, "domain")).filter(|it| !it.is_empty()).unwrap_or("no site".into());
    let [name, source, description] = ["name", "source", "description"].map(|key| field(row, key));
    format!("{name} ({domain}, {reach}, {source}{approval})  {description}").trim_end().into()
}

fn grant(hold: &Value, before: &str) -> String {
    match hold.pointer("/grant/command") {
        Some(command) => {
            format!("{before}The person can allow it for good: {}", show::plain(command))
        }
        None => String::new(),
    }
}

fn update(row: &Value) -> String {
    let mut text = match row.get("error") {
        Some(_) => words("{name}: {error}", row),
        None if row.get("from") == row.get("to") => words("{name} is up to date, at {to}", row),
        None => words("{name}: from {from} to {to}", row),
    };
    for key in ["added", "changed", "removed"] {
        let names = row.get(key).and_then(Value::as_array).into_iter().flatten();
        text.extend(names.map(|name| format!("\n  {key}: {}", show::plain(name))));
    }
    text
}

fn result(data: &Value) -> String {
    let Some(exact) = ExactJson::from_carrier(data) else { return show::plain(data) + "\n" };
    match (exact.as_string(), exact.indented()) {
        (Some(text), _) => show::lines(&text) + "\n",
        (None, indented) if indented.len() > MAX_CHARS / 10 => show::json(exact.as_str()) + "\n",
        (None, indented) => indented.lines().map(|line| show::json(line) + "\n").collect(),
    }
}
