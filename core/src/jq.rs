//! `--jq`: applies a jq filter to a reply.

use std::io::Write;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use hb_api::{Code, Fault, MAX_CHARS, Remarks, Result, Untrusted, clip, inert_json, inert_lines};
use jaq_core::load::{Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Filter, Vars, data};
use jaq_json::Val;
use rustix::process::{Resource, Rlimit, setrlimit};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

type Data = data::JustLut<Val>;

/// The limits of a filter that an agent wrote.
const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_MEMORY_BYTES: u64 = 2 << 30;

/// The output of an agent's filter, cut to the size of one result.
#[derive(Serialize, Deserialize)]
pub(crate) struct Filtered {
    pub(crate) output: Untrusted,
    pub(crate) remarks: Remarks,
}

/// Rejects a bad filter, so that this can happen before the command has any effect.
pub(crate) fn check(filter: &str) -> Result<()> {
    compile(filter).map(drop)
}

/// Returns each of the filter's outputs on a line of its own. A string is printed without quotes.
pub(crate) fn apply(code: &str, input: &str) -> Result<String> {
    let failed = |cause: String| {
        let message =
            format!("The command was carried out, but --jq failed: {}.", clip(&cause, 300));
        let next = "Fix the filter. Its input is the whole reply, which the filter . shows.";
        Fault::new(Code::Usage, message, next)
    };
    let filter = compile(code)?;
    let input = jaq_json::read::parse_single(input.as_bytes());
    let input = input.map_err(|error| failed(error.to_string()))?;
    let mut text = String::new();
    for output in filter.id.run((Ctx::<Data>::new(&filter.lut, Vars::new([])), input)) {
        let value = output.map_err(|exception| {
            failed(exception.get_err().map_or("it halted".into(), |error| error.to_string()))
        })?;
        let json = value.to_string();
        text += &serde_json::from_str::<String>(&json)
            .map_or_else(|_| inert_json(&json), |string| inert_lines(&string));
        text.push('\n');
    }
    Ok(text)
}

/// Applies an agent's filter in a child process, where it cannot read hb's environment or run forever.
pub(crate) async fn apply_in_child(code: &str, input: &str) -> Result<Filtered> {
    let running = async {
        let mut command = tokio::process::Command::new("/proc/self/exe");
        command.args([&format!("--jq={code}"), "trim"]).env_clear().kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().ok()?;
        child.stdin.take()?.write_all(input.as_bytes()).await.ok()?;
        serde_json::from_slice(&child.wait_with_output().await.ok()?.stdout).ok()
    };
    tokio::time::timeout(MAX_TIME, running).await.ok().flatten().unwrap_or_else(|| {
        let message = "The command was carried out, but its filter took too much time or memory.";
        Err(Fault::new(Code::Usage, message, "Call `wait` with a simpler filter."))
    })
}

/// The main function of the child process of [`apply_in_child`].
pub(crate) fn serve_child(code: &str) -> ExitCode {
    for (resource, limit) in [
        (Resource::Data, MAX_MEMORY_BYTES),
        (Resource::Cpu, MAX_TIME.as_secs()),
        (Resource::Core, 0),
    ] {
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
    let input = std::io::read_to_string(std::io::stdin().lock()).unwrap_or_default();
    let result = apply(code, &input).map(|mut output| {
        let mut remarks = Remarks::default();
        if let Some((end, _)) = output.char_indices().nth(MAX_CHARS) {
            output.truncate(end);
            remarks.add_cut("The filter's output is cut. Call `wait` with a narrower filter.");
        }
        Filtered { output: output.into(), remarks }
    });
    let _ = std::io::stdout().write_all(&serde_json::to_vec(&result).unwrap_or_default());
    ExitCode::SUCCESS
}

fn compile(code: &str) -> Result<Filter<Data>> {
    let invalid = |problem: &str| {
        let message = format!("The filter \"{}\" {problem}.", clip(code, 100));
        Fault::new(Code::Usage, message, "Use jq's syntax, like --jq '.tabs[].url'.")
    };
    let arena = Arena::default();
    let definitions = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs());
    let modules = Loader::new(definitions).load(&arena, File { code, path: () });
    let modules = modules.map_err(|_| invalid("cannot be read"))?;
    let functions = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    let compiled = Compiler::default().with_funs(functions).compile(modules);
    compiled.map_err(|_| invalid("names an unknown function or variable"))
}
