//! The installed apps, read from their `.desktop` files.

use std::collections::BTreeMap;

use hb_api::Result;
use hb_policy::App;

use crate::session::Session;

const READ_ENTRIES: &str = r"grep -saHE '^(\[|(Name|Exec|Categories|Terminal|NoDisplay|Hidden|StartupWMClass) *=)' \
/usr/share/applications/*.desktop /usr/local/share/applications/*.desktop";

/// For these programs, the script that they run identifies the app.
const INTERPRETERS: [&str; 12] = [
    "bash", "dash", "electron", "env", "gjs", "java", "mono", "node", "perl", "python", "ruby",
    "sh",
];

pub(crate) struct Catalog {
    entries: Vec<DesktopEntry>,
    /// The text of the `hb-browser` script. It is read at startup, because an app could later change its file.
    launcher: String,
}

pub(crate) struct DesktopEntry {
    pub(crate) name: String,
    pub(crate) app: App,
    argv: Vec<String>,
    /// Whether the model may open it. Hidden entries and the session's own tools only serve to identify windows.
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

    pub(crate) fn offered(&self) -> impl Iterator<Item = &DesktopEntry> {
        self.entries.iter().filter(|entry| entry.is_offered)
    }

    /// Finds an entry by its name, or else by its title or program.
    pub(crate) fn find(&self, name: &str) -> Option<&DesktopEntry> {
        let matches = |text: &String| text.to_lowercase() == name.trim().to_lowercase();
        let has_alias = |entry: &&DesktopEntry| {
            matches(&entry.app.title) || entry.app.programs.iter().any(matches)
        };
        let by_name = self.entries.iter().find(|entry| matches(&entry.name));
        by_name.or_else(|| self.offered().chain(&self.entries).find(has_alias))
    }

    pub(crate) fn command<'a>(&'a self, entry: &'a DesktopEntry) -> Vec<&'a str> {
        match &*entry.name {
            "chromium" | "chromium-browser" => {
                // Without --test-type, Chromium shows a warning bar about the flags that turn off its background requests.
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

    /// The categories of every entry to which this window may belong.
    pub(crate) fn categories(&self, window: &App) -> Vec<String> {
        let names_window = |name: &String| {
            window.programs.iter().chain(&window.claims).any(|own| own.eq_ignore_ascii_case(name))
        };
        let fits = |entry: &&DesktopEntry| {
            !entry.needs_terminal
                && entry.app.programs.iter().chain(&entry.app.claims).any(names_window)
        };
        self.entries.iter().filter(fits).flat_map(|entry| entry.app.categories.clone()).collect()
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
                .trim_end_matches(|last: char| last.is_ascii_digit() || last == '.')
                .trim_end_matches("-console"),
        )
    };
    let operands =
        arguments.iter().copied().filter(|word| !word.starts_with('-') && !word.contains('='));
    let mut names = [program].into_iter().chain(operands).map(base_name);
    let name =
        names.find(|name| !is_interpreter(name) && !name.is_empty()).unwrap_or(base_name(program));
    [".py", ".jar", ".js", ".pl", ".exe"]
        .iter()
        .fold(name, |name, ending| name.trim_end_matches(ending))
}

/// Parses grep's output, whose lines are `PATH:LINE`.
fn parse(text: &str) -> Vec<DesktopEntry> {
    let mut files = BTreeMap::<_, BTreeMap<_, _>>::new();
    let mut in_main_section = false;
    for (path, line) in text.lines().filter_map(|line| line.split_once(".desktop:")) {
        match line.split_once('=') {
            Some((key, value)) if in_main_section => {
                _ = files.entry(base_name(path)).or_default().insert(key.trim(), value.trim())
            }
            _ if line.starts_with('[') => in_main_section = line.trim() == "[Desktop Entry]",
            _ => {}
        }
    }
    files.into_iter().filter_map(|(id, keys)| entry(id, &keys)).collect()
}

fn entry(id: &str, keys: &BTreeMap<&str, &str>) -> Option<DesktopEntry> {
    let value = |key| keys.get(key).copied().unwrap_or_default();
    let mut argv = shlex::split(value("Exec"))?;
    argv.retain(|word| !word.starts_with('%'));
    let words: Vec<_> = argv.iter().map(String::as_str).collect();
    let (first, rest) = words.split_first()?;
    let needs_terminal = value("Terminal") == "true";
    let categories = value("Categories").split(';').chain(needs_terminal.then_some("ConsoleOnly"));
    let non_empty = |all: &[&str]| {
        all.iter().filter(|text| !text.is_empty()).map(ToString::to_string).collect::<Vec<_>>()
    };
    let app = App {
        programs: non_empty(&[program_name(first, rest)]),
        claims: non_empty(&[id, value("StartupWMClass")]),
        categories: non_empty(&categories.collect::<Vec<_>>()),
        title: value("Name").into(),
    };
    let is_part_of_session =
        app.categories.iter().any(|category| category == "Settings") || id.contains("fcitx");
    let is_offered =
        !is_part_of_session && value("NoDisplay") != "true" && value("Hidden") != "true";
    let name = if id.matches('.').count() > 1 { id.rsplit('.').next()? } else { id }.to_lowercase();
    Some(DesktopEntry { name, app, argv, is_offered, needs_terminal })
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
