//! `hb site new`.

use std::fs;
use std::io::{ErrorKind, Write};

use hb_browser::{Code, Fault, Result};
use serde_json::json;

use crate::home::Home;
use crate::project::shown;
use crate::reply::Reply;
use hb_store::adapter::{Adapter, check_adapter_name as check_name};

const STARTER: &str = include_str!("starter.js");

pub(super) fn write(home: &Home, name: &str, domain: &str) -> Result<Reply> {
    let name = name.trim().trim_end_matches(".js");
    let wrong = |why: String| {
        Fault::new(Code::Usage, format!("Cannot write it: {why}."), "Nothing was written.")
    };
    check_name(name).map_err(wrong)?;
    let text = STARTER.replacen("NAME", name, 1).replacen(
        "\"DOMAIN\"",
        &json!(domain.trim()).to_string(),
        1,
    );
    Adapter::parse(text.as_bytes(), name).map_err(wrong)?;
    let path = home.sites().join(format!("{name}.js"));
    let writing = || {
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(text.as_bytes())?;
        draft.persist_noclobber(&path).map(drop).map_err(|failure| failure.error)
    };
    writing().map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Fault::new(
            Code::Usage,
            format!("{} is there already.", shown(&path)),
            "Edit it, or choose another name.",
        ),
        _ => Fault::system(format_args!("write {}", path.display()), error),
    })?;
    let message = format!("Wrote {}. Edit it, and try it with `hb site run {name}`.", shown(&path));
    Ok(Reply::ok(json!({ "name": name, "file": shown(&path), "message": message })))
}
