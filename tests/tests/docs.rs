//! Checks that the Markdown files point at things that exist.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

fn files_below(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let nested = paths.filter(|path| path.is_dir()).flat_map(|path| files_below(&path, extension));
    nested.chain(files_in(folder, extension)).collect()
}

fn events(page: &Path) -> Vec<Event<'static>> {
    let text = fs::read_to_string(page).unwrap();
    Parser::new_ext(&text, Options::ENABLE_TABLES).map(Event::into_static).collect()
}

/// The page's relative links and images, each as the file that it names and its anchor, if any.
fn links(page: &Path) -> Vec<(PathBuf, Option<String>)> {
    let urls = events(page).into_iter().filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    urls.filter(|url| !url.contains("://"))
        .map(|url| {
            let mut parts = url.splitn(2, '#');
            let file = match parts.next().unwrap() {
                "" => page.to_owned(),
                path => page.parent().unwrap().join(path),
            };
            (file, parts.next().map(str::to_owned))
        })
        .collect()
}

/// The anchors that GitHub gives to the page's headings.
fn anchors(page: &Path) -> HashSet<String> {
    let mut anchors = HashSet::new();
    let mut text = String::new();
    for event in events(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text.push_str(&part),
            Event::End(TagEnd::Heading(_)) => {
                text.retain(|character| character.is_alphanumeric() || " -_".contains(character));
                anchors.insert(text.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let pages = [files_in(repository(), "md"), files_below(&repository().join("docs"), "md")];
    let mut broken = Vec::new();
    for page in pages.concat() {
        for (file, anchor) in links(&page) {
            if !file.exists() {
                broken.push(format!("{}: no file {}", page.display(), file.display()));
            } else if let Some(anchor) = anchor.filter(|anchor| !anchors(&file).contains(anchor)) {
                broken.push(format!("{}: no #{anchor} in {}", page.display(), file.display()));
            }
        }
    }
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

#[test]
fn index_links_to_every_page_of_the_manual() {
    let manual = repository().join("docs").canonicalize().unwrap();
    let index = manual.join("README.md");
    let linked: HashSet<_> =
        links(&index).iter().filter_map(|(file, _)| file.canonicalize().ok()).collect();
    let mut unlisted = files_below(&manual, "md");
    unlisted.retain(|page| *page != index && !linked.contains(page));
    assert!(unlisted.is_empty(), "docs/README.md does not link to {unlisted:?}");
}

/// In the table under "Tests", a suite's name in code style is followed by the names of its tests.
#[test]
fn every_test_that_security_md_names_exists_in_its_suite() {
    let cells = events(&repository().join("SECURITY.md"))
        .into_iter()
        .skip_while(|event| *event != Event::Text("Promise".into()))
        .take_while(|event| *event != Event::End(TagEnd::Table));
    let mut suite_source = String::new();
    let mut named = 0;
    let mut missing = Vec::new();
    for event in cells {
        let Event::Code(name) = event else { continue };
        let suite = repository().join("tests/tests").join(&*name);
        if suite.is_dir() {
            let files = files_below(&suite, "rs");
            suite_source = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
            continue;
        }
        named += 1;
        if !suite_source.contains(&format!("fn {name}(")) {
            missing.push(name.into_string());
        }
    }
    assert!(named >= 10, "SECURITY.md names only {named} tests for its ten promises");
    assert!(missing.is_empty(), "SECURITY.md names tests that do not exist: {missing:#?}");
}
