//! `hb site new`.

use std::fs;
use std::io::{ErrorKind, Write};

use hb_api::{Code, Fault, Result};
use hb_store::adapter::{Adapter, check_adapter_name};
use hb_store::disk::display_path;
use hb_store::home::Home;
use serde::Serialize;
use serde_json::Value;

use crate::commands::Report;

const TEMPLATE: &str = include_str!("template.js");

#[derive(Serialize)]
pub(super) struct NewAdapter {
    name: String,
    file: String,
}

pub(super) fn write(home: &Home, name: &str, domain: &str) -> Result<Report<NewAdapter>> {
    let name = name.trim().trim_end_matches(".js");
    let invalid = |cause: String| {
        Fault::new(Code::Usage, format!("Cannot write it: {cause}."), "Nothing was written.")
    };
    check_adapter_name(name).map_err(invalid)?;
    let quoted_domain = Value::from(domain.trim()).to_string();
    let text = TEMPLATE.replacen("NAME", name, 1).replacen("\"DOMAIN\"", &quoted_domain, 1);
    Adapter::parse(text.as_bytes(), name).map_err(invalid)?;
    let path = home.sites().join(format!("{name}.js"));
    let file = display_path(&path);
    let writing = || {
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
        temporary.write_all(text.as_bytes())?;
        temporary.persist_noclobber(&path).map(drop).map_err(|failure| failure.error)
    };
    writing().map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            let next = "Edit it, or choose another name.";
            Fault::new(Code::Usage, format!("{file} is there already."), next)
        }
        _ => Fault::system(format_args!("write {file}"), error),
    })?;
    let message = format!("Wrote {file}. Edit it, and try it with `hb site run {name}`.");
    Ok(Report::new(message, NewAdapter { name: name.into(), file }))
}
