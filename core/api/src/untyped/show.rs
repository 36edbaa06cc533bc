//! A reply as text. All that a page may have chosen stands inside a fence that the page cannot close.

use serde_json::Value;

use super::{Reply, site_show};
pub use crate::escape::{inert_json as json, inert_lines as lines};
use crate::{ExactJson, clip, random_hex};

pub fn text(reply: &Reply) -> String {
    let all = reply.json();
    if reply.get("untrusted").is_null() {
        return match reply.text("status") {
            "error" => words("error: {code}: {error}\n  help: {next}\n", all),
            _ => own_words(all),
        };
    }
    let is_own = ["holds", "summary", "runs", "routines", "lines", "schedules"]
        .iter()
        .any(|key| all.get(key).is_some());
    let data = if is_own { own_words(all) } else { page_data(all) };
    let fence = format!("page-data-{}", random_hex(8));
    let mut text = match reply.text("status") {
        "error" => format!("error: {}\n", field(all, "code")),
        "held" => format!("held: {}\n", field(all, "message")),
        _ => "ok\n".into(),
    };
    if !data.is_empty() {
        text += &format!("<{fence}> {}\n{data}</{fence}>\n", field(all, "untrusted"));
    }
    for (key, before, after) in [
        ("screenshot", "Screenshot: ", ""),
        ("path", "Saved in ", ""),
        ("cut", "", ""),
        ("next_offset", "There is more. Read on with offset ", "."),
        ("note", "", ""),
        ("next", "", ""),
    ] {
        if !(reply.get(key).is_null() || key == "next" && reply.get("reason").is_string()) {
            text += &format!("{before}{}{after}\n", field(all, key));
        }
    }
    text
}

fn page_data(all: &Value) -> String {
    let mut text = String::new();
    let mut add = |key: &str, row: &dyn Fn(&Value) -> String| {
        let rows = match all.get(key) {
            Some(Value::Array(rows)) if key != "value" => rows.iter().map(row).collect(),
            one => Vec::from_iter(one.map(row)),
        };
        let is_empty_list = rows.is_empty() && all.get(key).is_some();
        text.extend(is_empty_list.then(|| format!("No {key}.\n")));
        text.extend(rows.iter().map(|row| format!("{}\n", row.trim_end())));
    };
    add("tab", &|_| words("Tab {tab}: {title} <{url}>", all));
    add("http_status", &|_| words("HTTP {http_status} {content_type}", all));
    add("loading", &|_| "The page is still loading.".into());
    add("error", &plain);
    // A site that is not inspected can forge a refusal, so even its next step is data.
    add("reason", &|_| words("Reason: {reason}. {next}", all));
    add("hold", &|hold| format!("Waiting: {}\n{}", request(hold), field(hold, "preview")));
    add("handover", &|why| format!("The person is asked to take over ({}).", plain(why)));
    add("waiting", &|hold| format!("Also waiting for the person: {}", request(hold)));
    add("settled", &|hold| format!("{}: {}", field(hold, "outcome"), request(hold)));
    add("earlier", &|it| {
        words("The earlier `{command}`: {status}\n", it)
            + &page_data(it)
            + &words("{path} {cut} {note}", it)
    });
    add("refusals", &|it| words("Refused {count}× ({reason}): {method} {url}: {cause} {next}", it));
    add("unlisted_refusals", &|count| {
        format!("Earlier refused requests that are not listed: {count}")
    });
    add("refused_tabs", &|count| {
        format!("New tabs that were closed, since the run has as many as it may: {count}")
    });
    add("dialog", &|it| {
        words("A dialog ({kind}) waits for `dialog accept` or `dialog dismiss`: {message}", it)
    });
    add("new_tabs", &|tab| format!("Tab {tab} has opened. Switch to it with `tab`."));
    add("downloads", &|it| words("Download {name}: {state}, {size} bytes {path}{error}", it));
    add("tabs", &|it| {
        words("{tab}: {title} <{url}>", it) + it.get("dialog").map_or("", |_| " (shows a dialog)")
    });
    add("frames", &|it| words("- iframe [ref={ref}] {url}", it));
    add("entries", &|it| words("{seq} {level}{method} {text}{url} {status}{error} {reason}", it));
    add("seq", &|seq| format!("Sequence number: {seq}"));
    for (key, meaning) in
        [("dropped", "Older entries were dropped."), ("more", "More come after that number.")]
    {
        if all.get(key) == Some(&Value::Bool(true)) {
            add(key, &|_| meaning.into());
        }
    }
    add("scroll", &|it| words("Scrolled to {x}, {y}, with {below} pixels below.", it));
    add("selected", &|label| format!("Selected: {}", plain(label)));
    add("found", &|count| format!("Lines found: {count}"));
    add("snapshot", &|it| if it == "" { "(nothing)".into() } else { plain(it) });
    add("value", &|value| match ExactJson::from_carrier(value) {
        Some(exact) => exact.as_string().map_or_else(|| json(exact.as_str()), |text| lines(&text)),
        None if value.is_null() => "null".into(),
        None => plain(value),
    });
    add("body", &plain);
    text + &site_show::data(all) + &inexact(all)
}

fn inexact(all: &Value) -> String {
    let listed = all.get("inexact").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let line = |loss: &Value| {
        let what = match &*field(loss, "was") {
            "unsafe-integer" => "is past 2^53, so JavaScript may have rounded it. A string, a BigInt or the JSON's own text stays exact".into(),
            "half-character" => "had half of a character, which is now U+FFFD".into(),
            other => format!("was {other}, which JSON cannot hold"),
        };
        format!("Inexact: {} {what}.\n", field(loss, "at"))
    };
    let count = all.get("inexact_count").and_then(Value::as_u64).unwrap_or_default();
    let total = (count > listed.len() as u64).then(|| format!("Inexact values in all: {count}.\n"));
    listed.iter().map(line).chain(total).collect()
}

fn own_words(all: &Value) -> String {
    let rows = |key: &str, form: &str| -> String {
        let rows = all.get(key).and_then(Value::as_array).into_iter().flatten();
        rows.map(|row| words(form, row).trim_end().to_owned() + "\n").collect()
    };
    let text = match all {
        _ if all.get("running").is_some_and(|it| it == true) => {
            words("The daemon runs, as process {pid}. Open runs: {open_runs}.\n", all)
        }
        _ if all.get("running").is_some() && all.get("message").is_none() => {
            "The daemon is not running.\n".into()
        }
        _ if all.get("url").is_some() => words("{url}\n{message}\n", all),
        _ if all.get("message").is_some() => words("{message}\n", all),
        _ if all.get("lines").is_some() => {
            words("{name}, version {version}: {task}\n{folder}\n", all)
        }
        _ if ["routines", "schedules"]
            .iter()
            .any(|key| all.get(key).is_some_and(|it| *it == Value::Array(Vec::new()))) =>
        {
            "There are none.\n".into()
        }
        _ if all.get("run").is_some() => {
            let cost = all.get("cost_usd").and_then(Value::as_f64).filter(|it| *it > 0.0);
            let cost = cost.map(|usd| format!(", for ${usd:.4}")).unwrap_or_default();
            words("{run} ({name}): {state}", all) + &cost + &words("\n{summary}\n{folder}\n", all)
        }
        _ => String::new(),
    };
    let listed = |key: &str| all.get(key).and_then(Value::as_array).into_iter().flatten();
    let run = |it: &Value| {
        words("{run}  {name}  {state}  ", it)
            + &clip(&field(it, "summary").replace('\n', " "), 300)
            + "\n"
    };
    let schedule = |it: &Value| {
        let parts = [
            ("when", "{routine}  {when}"),
            ("next", "\n  next: {next}"),
            ("paused", "\n  paused: {paused}"),
            ("last_run", "\n  last run: {last_run}"),
            ("skipped", "\n  last skipped: {skipped}"),
        ];
        parts
            .iter()
            .filter(|(key, _)| !field(it, key).is_empty())
            .map(|(_, form)| words(form, it))
            .collect::<String>()
            + "\n"
    };
    text + &listed("runs").map(run).collect::<String>()
        + &listed("lines").map(|line| plain(line) + "\n").collect::<String>()
        + &listed("left_out")
            .map(|step| format!("Left out: the run's step {step}, which failed or was refused.\n"))
            .collect::<String>()
        + &rows("inputs", "Input {name}: {default}")
        + &rows("routines", "{name}  version {version}  {task}{error}")
        + &listed("schedules").map(schedule).collect::<String>()
        + &rows("steps", "  step {step}: {action} {target}: {status} {error}")
        + &rows("holds", "  {kind}: {method} {url} {outcome}")
        + &rows("handovers", "  handover ({reason}): {started} to {ended}: {outcome}")
        + &rows("files", "  file {path}: {size} bytes")
}

fn request(hold: &Value) -> String {
    words("{kind} {method} {url}", hold).replace("  ", " ")
}

/// `form`, with each `{key}` replaced by that field.
pub fn words(form: &str, fields: &Value) -> String {
    let mut parts = form.split('{');
    let start = parts.next().unwrap_or_default().to_owned();
    let filled = parts.filter_map(|part| part.split_once('}'));
    filled.fold(start, |text, (key, after)| text + &field(fields, key) + after)
}

pub fn field(fields: &Value, key: &str) -> String {
    fields.get(key).map(plain).unwrap_or_default()
}

pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => lines(text),
        other => json(&other.to_string()),
    }
}
