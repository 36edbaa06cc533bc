//! A policy for `--within`, under which every write is held but the listed ones.

use hb_policy::Policy;
use toml_edit::Value as Toml;

/// Its name in a run's folder.
pub(crate) const WITHIN: &str = "within.toml";

#[derive(Default)]
pub(crate) struct Narrowing<'a> {
    /// Whether other sites may be read too. If not, they are asked about.
    pub(crate) reads_any: bool,
    pub(crate) sites: Vec<&'a str>,
    pub(crate) blocked: Vec<&'a str>,
    /// Each method, with a site and a path. That site may be read too.
    pub(crate) writes: Vec<(&'a str, &'a str)>,
}

impl Narrowing<'_> {
    /// A closed address must be opened by both policies, so this repeats those of `project`.
    pub(crate) fn text(self, project: &Policy) -> String {
        let (mut sites, mut tables) = (self.sites, String::new());
        for (method, place) in self.writes {
            let (site, path) = place.split_at(place.find('/').unwrap_or(place.len()));
            sites.push(site);
            let [site, method, path] = [site, method, path].map(Toml::from);
            tables += &format!(
                "[[rule]]\nsite = {site}\nmethods = [{method}]\npath = {path}\naction = \"allow\"\n"
            );
        }
        for (site, range) in project.openings() {
            let [site, range] = [site, range].map(Toml::from);
            tables += &format!("[[private]]\nsite = {site}\naddresses = [{range}]\n");
        }
        let (default, [sites, blocked]) = (
            if self.reads_any { "read-only" } else { "ask" },
            [sites, self.blocked].map(Toml::from_iter),
        );
        format!(
            "version = 1\ndefault = \"{default}\"\nread_only = {sites}\nblocked = {blocked}\n{tables}"
        )
    }
}
