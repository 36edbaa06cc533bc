//! The client that has asked for a run.

use std::path::PathBuf;

use hb_api::request::Environment;

#[derive(Clone)]
pub struct Caller {
    /// The client's working directory.
    pub folder: PathBuf,
    pub env: Environment,
    /// Whether the client shows the run's questions to the user at a terminal.
    pub is_attended: bool,
}

impl Caller {
    /// The caller of a child run. The client follows only the parent.
    pub(crate) fn for_child(&self) -> Self {
        Self { is_attended: false, ..self.clone() }
    }
}

pub(crate) fn variable(env: &Environment, name: &str) -> Option<String> {
    let (_, value) = env.iter().find(|(key, _)| key == name)?;
    Some(value.to_string_lossy().into_owned())
}
