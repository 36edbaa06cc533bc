//! `--jq`.

use std::io::Write;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use hb_browser::{Code, Fault, MAX_CHARS, Result, clip};
use jaq_core::load::{Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Filter, Vars, data};
use jaq_json::Val;
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::reply::Reply;
use crate::show;

type Data = data::JustLut<Val>;

/// What an agent's filter may take.
const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_MEMORY_BYTES: u64 = 2 << 30;

/// Finds a bad filter before the command has any effect.
pub(crate) fn check(filter: &str) -> Result<()> {
    compile(filter).map(drop)
}

/// Each output on a line, and a string without its quotes.
pub(crate) fn apply(code: &str, input: &str) -> Result<String> {
    let failed = |why: String| {
        let message = format!("The command was carried out, but --jq failed: {}.", clip(&why, 300));
        Fault::new(
            Code::Usage,
            message,
            "Mend the filter. It gets the whole reply, as the filter . shows.",
        )
    };
    let (filter, mut text) = (compile(code)?, String::new());
    let input = jaq_json::read::parse_single(input.as_bytes());
    let input = input.map_err(|error| failed(error.to_string()))?;
    for output in filter.id.run((Ctx::<Data>::new(&filter.lut, Vars::new([])), input)) {
        let why = |it: jaq_core::Exn<'_, Val>| {
            it.get_err().map_or("it halted".into(), |it| it.to_string())
        };
        let json = output.map_err(|it| failed(why(it)))?.to_string();
        text += &serde_json::from_str::<String>(&json)
            .map_or_else(|_| show::json(&json), |string| show::lines(&string));
        text.push('\n');
    }
    Ok(text)
}

/// The same for an agent's filter, as a reply's `value`. In a process of its own, it cannot read the environment or run for ever.
pub(crate) async fn apply_apart(code: &str, input: &Reply) -> Result<Reply> {
    let asking = async {
        let mut command = tokio::process::Command::new("/proc/self/exe");
        command.args([&format!("--jq={code}"), "trim"]).env_clear().kill_on_drop(true);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        child.stdin.take()?.write_all(input.to_string().as_bytes()).await.ok()?;
        serde_json::from_slice::<Reply>(&child.wait_with_output().await.ok()?.stdout).ok()
    };
    tokio::time::timeout(MAX_TIME, asking).await.ok().flatten().ok_or_else(|| {
        let message = "The command was carried out, but its filter took too much time or memory.";
        Fault::new(Code::Usage, message, "Give `wait` a simpler one.")
    })
}

/// That process.
pub(crate) fn main(code: &str) -> ExitCode {
    let at_most = |most| Rlimit { current: Some(most), maximum: Some(most) };
    let limits = [
        (Resource::Data, MAX_MEMORY_BYTES),
        (Resource::Cpu, MAX_TIME.as_secs()),
        (Resource::Core, 0),
    ];
    limits.into_iter().for_each(|(resource, most)| _ = setrlimit(resource, at_most(most)));
    let input = std::io::read_to_string(std::io::stdin().lock()).unwrap_or_default();
    let result = apply(code, &input).map(|text| match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => json!({ "value": text.get(..end), "cut": "The filter's output is cut. Give `wait` a narrower filter." }),
        None => json!({ "value": text }),
    });
    let _ = writeln!(std::io::stdout(), "{}", Reply::from(result).json());
    ExitCode::SUCCESS
}

fn compile(code: &str) -> Result<Filter<Data>> {
    let bad = |why: &str| {
        let message = format!("The filter \"{}\" {why}.", clip(code, 100));
        Fault::new(Code::Usage, message, "Write it as for jq, like --jq '.tabs[].url'.")
    };
    let (arena, definitions) = (Arena::default(), jaq_core::defs().chain(jaq_std::defs()));
    let modules =
        Loader::new(definitions.chain(jaq_json::defs())).load(&arena, File { code, path: () });
    let functions = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    let compiled = Compiler::default()
        .with_funs(functions)
        .compile(modules.map_err(|_| bad("cannot be read"))?);
    compiled.map_err(|_| bad("names an unknown function or variable"))
}
