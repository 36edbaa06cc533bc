//! The policy builder and the text decoder, until hb-policy has them.

pub use hb_policy::*;
use toml_edit::Value as Toml;

pub enum Unlisted {
    Ask,
    ReadOnly,
}

#[derive(Clone)]
pub struct PolicyBuilder {
    default: &'static str,
    read_only: Vec<String>,
    blocked: Vec<String>,
    tables: String,
}

impl PolicyBuilder {
    pub fn new(unlisted: Unlisted) -> Self {
        let default = if matches!(unlisted, Unlisted::Ask) { "ask" } else { "read-only" };
        Self { default, read_only: Vec::new(), blocked: Vec::new(), tables: String::new() }
    }
    fn change(&mut self, change: impl FnOnce(&mut Self)) -> Result<(), PolicyError> {
        let mut next = self.clone();
        change(&mut next);
        Policy::parse(next.to_toml().as_bytes()).map(|_| *self = next)
    }
    pub fn list(&mut self, tier: Tier, site: &str) -> Result<(), PolicyError> {
        self.change(|next| {
            if tier == Tier::Blocked {
                next.blocked.push(site.into())
            } else {
                next.read_only.push(site.into())
            }
        })
    }
    pub fn allow(&mut self, method: &str, site: &str, path: &str) -> Result<(), PolicyError> {
        let [site, method, path] = [site, method, path].map(Toml::from);
        self.change(|next| {
            next.tables += &format!(
                "[[rule]]\nsite = {site}\nmethods = [{method}]\npath = {path}\naction = \"allow\"\n"
            )
        })
    }
    pub fn open_addresses_of(&mut self, project: &Policy) {
        for (site, range) in project.openings() {
            let [site, range] = [site, range].map(Toml::from);
            self.tables += &format!("[[private]]\nsite = {site}\naddresses = [{range}]\n");
        }
    }
    pub fn build(&self) -> Policy {
        Policy::parse(self.to_toml().as_bytes()).unwrap_or_default()
    }
    pub fn to_toml(&self) -> String {
        let [sites, blocked] = [&self.read_only, &self.blocked].map(Toml::from_iter);
        format!(
            "version = 1\ndefault = \"{}\"\nread_only = {sites}\nblocked = {blocked}\n{}",
            self.default, self.tables
        )
    }
}

pub fn decode_text(bytes: &[u8]) -> Result<String, &'static str> {
    saved_text(bytes).ok_or("it is not text")
}
