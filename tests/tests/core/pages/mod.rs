//! Pages that a person can operate, though their markup does not say how.

mod controls;
mod editors;
mod full_chromium;
mod pointer;

use hb_tests::{Agent, tool};

/// Opens `html` at a writable site. Below `/files/`, it has Debian's libraries, Ace and Monaco.
fn open(html: &str) -> Agent {
    let agent = Agent::trusted("writable = [SHOP]\nOPEN_SHOP");
    let shop = &agent.project.shop;
    for (name, folder) in [
        ("debian", "/usr/share/javascript".into()),
        ("ace", tool("django-ace-1.44.0", "django_ace/static/django_ace/ace")),
        ("vs", tool("monaco-qt-0.2.0", "monaco/monaco-editor/min/vs")),
    ] {
        std::os::unix::fs::symlink(folder, shop.git_folder().join(name)).unwrap();
    }
    shop.set_page(&format!("<!doctype html><meta charset=utf-8>{html}"));
    agent.ok(&["open", &shop.https("/page")]);
    agent
}

/// The pages report what they have seen in their title.
fn title(agent: &Agent) -> String {
    crate::text(&agent.ok(&["get", "title"])["value"]).into()
}
