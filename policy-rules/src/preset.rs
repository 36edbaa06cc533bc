//! Presets: parts of a policy that come with hb. Each is a file in `presets/`, in the policy's own format.

use crate::error::{Diagnostic, PolicyError};
use crate::inert::quoted;
use crate::policy::Policy;
use crate::site::Site;

/// In a preset's file, this stands for the site.
const SITE: &str = "\"SITE\"";

struct Preset {
    name: &'static str,
    text: &'static str,
    /// The site if the user names none.
    usual_site: Option<&'static str>,
}

macro_rules! preset {
    ($name:literal, $site:expr) => {
        Preset {
            name: $name,
            text: include_str!(concat!("../presets/", $name, ".toml")),
            usual_site: $site,
        }
    };
}

const PRESETS: [Preset; 6] = [
    preset!("anthropic", Some("api.anthropic.com")),
    preset!("git", None),
    preset!("github", None),
    preset!("gitlab", Some("gitlab.com")),
    preset!("npm", None),
    preset!("openai", Some("api.openai.com")),
];

/// The names of the presets.
pub fn preset_names() -> [&'static str; PRESETS.len()] {
    PRESETS.map(|preset| preset.name)
}

/// The file of the preset `name`, with its comments.
pub fn preset_text(name: &str) -> Result<&'static str, PolicyError> {
    Ok(find(name)?.text)
}

fn find(name: &str) -> Result<Preset, Diagnostic> {
    let wanted = name.trim().to_ascii_lowercase();
    PRESETS.into_iter().find(|preset| preset.name == wanted).ok_or_else(|| {
        let help = format!(
            "use one of: {}. A site that is only read, as a package index is, needs none",
            preset_names().join(", ")
        );
        Diagnostic::new(format!("there is no preset {}", quoted(name)), help)
    })
}

/// The preset `name` as a policy of its own, with the canonical spelling of its name.
pub(crate) fn load(name: &str, site: Option<&str>) -> Result<(&'static str, Policy), Diagnostic> {
    let Preset { name, text, usual_site } = find(name)?;
    let text = match (site.or(usual_site), text.contains(SITE)) {
        (Some(site), true) => {
            let site = Site::parse(site)?;
            site.require_one_owner()?;
            text.replace(SITE, &format!("\"{site}\""))
        }
        (None, false) => text.into(),
        (None, true) => {
            return Err(Diagnostic::new(
                format!("the preset {name} needs a site"),
                format!(
                    "write {{ preset = \"{name}\", site = \"HOST\" }} in the policy, or --use {name}=HOST"
                ),
            ));
        }
        (Some(_), false) => {
            let help = "for a host of your own, use the preset git";
            return Err(Diagnostic::new(format!("the preset {name} takes no site"), help));
        }
    };
    let preset = Policy::parse(text.as_bytes()).map_err(|error| {
        let cause = format!("the preset {name} cannot take this site: {}", error.message());
        Diagnostic::new(cause, "name one host, with its HTTPS port if that is not 443")
    })?;
    Ok((name, preset))
}
