//! The apps that are installed, from their desktop entries, and the names that a command goes by.

use std::collections::BTreeMap;

use hb_browser::Result;
use hb_policy::App;

use crate::Session;

const READ_ENTRIES: &str = r"grep -saHE '^(\[|(Name|Exec|Categories|Terminal|NoDisplay|Hidden|StartupWMClass) *=)' \
/usr/share/applications/*.desktop /usr/local/share/applications/*.desktop";

/// Their script says which app they are.
const INTERPRETERS: [&str; 12] = [
    "bash", "dash", "electron", "env", "gjs", "java", "mono", "node", "perl", "python", "ruby",
    "sh",
];

pub(crate) struct Catalog {
    entries: Vec<Entry>,
    /// The text of `hb-browser`. Its file is in a folder that an editor can write to.
    launcher: String,
}

pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) app: App,
    argv: Vec<String>,
    pub(crate) is_offered: bool,
    needs_terminal: bool,
}

impl Catalog {
    pub(crate) async fn read(session: &Session) -> Result<Self> {
        let (entries, launcher) = tokio::try_join!(
            session.output(READ_ENTRIES, &[]),
            session.output("cat /run/hb/bin/hb-browser", &[])
        )?;
        Ok(Self { entries: parse(&entries), launcher })
    }

    pub(crate) fn offered(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|it| it.is_offered)
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Entry> {
        let is_it = |own: &String| own.to_lowercase() == name.trim().to_lowercase();
        let is_like = |it: &&Entry| is_it(&it.app.title) || it.app.programs.iter().any(is_it);
        let by_name = self.entries.iter().find(|it| is_it(&it.name));
        by_name.or_else(|| self.offered().chain(&self.entries).find(is_like))
    }

    pub(crate) fn command<'a>(&'a self, entry: &'a Entry) -> Vec<&'a str> {
        match &*entry.name {
            "chromium" | "chromium-browser" => {
                // Without --test-type, a bar warns of the flags that keep it from calling its maker.
                let flags = [
                    "--windowed",
                    "--test-type",
                    "--no-default-browser-check",
                    "--start-maximized",
                    "about:blank",
                ];
                ["sh", "-c", &self.launcher, "hb-browser"].into_iter().chain(flags).collect()
            }
            _ => entry.argv.iter().map(String::as_str).collect(),
        }
    }

    /// Those of each entry that may be this window's.
    pub(crate) fn categories(&self, window: &App) -> Vec<String> {
        let is_own = |name: &String| {
            window.programs.iter().chain(&window.claims).any(|it| it.eq_ignore_ascii_case(name))
        };
        let fits = |it: &&Entry| {
            !it.needs_terminal && it.app.programs.iter().chain(&it.app.claims).any(is_own)
        };
        self.entries.iter().filter(fits).flat_map(|it| it.app.categories.clone()).collect()
    }
}

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// The name of a program, or of the script that it is told to run.
pub(crate) fn program_name<'a>(program: &'a str, arguments: &[&'a str]) -> &'a str {
    let is_interpreter = |name: &str| {
        INTERPRETERS.contains(
            &name
                .trim_end_matches(|it: char| it.is_ascii_digit() || it == '.')
                .trim_end_matches("-console"),
        )
    };
    let operands = arguments.iter().copied().filter(|it| !it.starts_with('-') && !it.contains('='));
    let mut names = [program].into_iter().chain(operands).map(base_name);
    let name = names.find(|it| !is_interpreter(it) && !it.is_empty()).unwrap_or(base_name(program));
    [".py", ".jar", ".js", ".pl", ".exe"]
        .iter()
        .fold(name, |name, ending| name.trim_end_matches(ending))
}

/// Reads lines of `PATH:LINE`.
fn parse(text: &str) -> Vec<Entry> {
    let (mut files, mut is_main) = (BTreeMap::<_, BTreeMap<_, _>>::new(), false);
    for (path, line) in text.lines().filter_map(|line| line.split_once(".desktop:")) {
        match line.split_once('=') {
            Some((key, value)) if is_main => {
                _ = files.entry(base_name(path)).or_default().insert(key.trim(), value.trim())
            }
            _ if line.starts_with('[') => is_main = line.trim() == "[Desktop Entry]",
            _ => {}
        }
    }
    files.into_iter().filter_map(|(id, keys)| entry(id, &keys)).collect()
}

fn entry(id: &str, keys: &BTreeMap<&str, &str>) -> Option<Entry> {
    let value = |key| keys.get(key).copied().unwrap_or_default();
    let mut argv = shlex::split(value("Exec"))?;
    argv.retain(|word| !word.starts_with('%'));
    let words: Vec<_> = argv.iter().map(String::as_str).collect();
    let (first, rest) = words.split_first()?;
    let needs_terminal = value("Terminal") == "true";
    let categories = value("Categories").split(';').chain(needs_terminal.then_some("ConsoleOnly"));
    let texts = |all: &[&str]| {
        all.iter().filter(|it| !it.is_empty()).map(|it| it.to_string()).collect::<Vec<_>>()
    };
    let app = App {
        programs: texts(&[program_name(first, rest)]),
        claims: texts(&[id, value("StartupWMClass")]),
        categories: texts(&categories.collect::<Vec<_>>()),
        title: value("Name").into(),
    };
    let is_part_of_session =
        app.categories.iter().any(|it| it == "Settings") || id.contains("fcitx");
    let is_offered =
        !is_part_of_session && value("NoDisplay") != "true" && value("Hidden") != "true";
    let name = if id.matches('.').count() > 1 { id.rsplit('.').next()? } else { id }.to_lowercase();
    Some(Entry { name, app, argv, is_offered, needs_terminal })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entry_has_its_main_command_and_is_known_by_its_script() {
        let lines = [
            "[Desktop Entry]",
            "Name = Notes",
            "Exec=env A=1 python3.11 -u \"/opt/my notes.py\" %U",
            "Categories=Office;Finance;",
            "[Desktop Action new]",
            "Exec=xterm",
        ];
        let text = lines.map(|line| format!("/a/org.example.Notes.desktop:{line}\r\n")).concat();
        let catalog = Catalog { entries: parse(&text), launcher: String::new() };
        let entry = catalog.find(" NOTES").unwrap();
        assert_eq!(catalog.command(entry), ["env", "A=1", "python3.11", "-u", "/opt/my notes.py"]);
        let window = |program: &str| App { programs: vec![program.into()], ..App::default() };
        assert_eq!(catalog.categories(&window("my notes")), ["Office", "Finance"]);
        assert!(catalog.categories(&window("python3.11")).is_empty());
    }
}
