//! `--jq`.

use hb_browser::{Code, Fault, Result, clip};
use jaq_core::load::{Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Filter, Vars, data};
use jaq_json::Val;
use serde_json::Value;

use crate::show;

type Data = data::JustLut<Val>;

/// Finds a bad filter before the command has any effect.
pub(crate) fn check(filter: &str) -> Result<()> {
    compile(filter).map(drop)
}

/// Each output on a line, and a string without its quotes.
pub(crate) fn apply(code: &str, input: &Value) -> Result<String> {
    let failed = |why: String| {
        let message = format!("The command was carried out, but --jq failed: {}.", clip(&why, 300));
        Fault::new(Code::Usage, message, "Mend the filter. --json shows what it is given.")
    };
    let (filter, mut text) = (compile(code)?, String::new());
    let input = jaq_json::read::parse_single(input.to_string().as_bytes());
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
