//! `fill` leaves the text that it was given, or says that it could not.

use super::{open, title};
use crate::{assert_has, text};

const CODE: &str = "def area(r):\n    if r:\n        return (r\n\n  * \"é\")";

/// `page` makes an editor with some text, and a function `read`.
fn assert_fills(page: &str, wanted: &str, as_kept: &str) {
    let agent = open(&format!(
        "<button onclick='document.title = \"=\" + encodeURIComponent(read())'>Read</button><div id=box style=height:300px></div>
        <script>const old = Array(300).fill('old line').join('\\n'), ready = () => document.body.append('Ready')</script>{page}"
    ));
    agent.sees("Ready");
    let read = || {
        agent.click("Read");
        percent_encoding::percent_decode_str(&title(&agent)[1..])
            .decode_utf8()
            .unwrap()
            .into_owned()
    };
    let field = agent.at_line("textbox");
    agent.ok(&["fill", &field, wanted]);
    assert_eq!(read(), as_kept);
    agent.ok(&["fill", &field, ""]);
    assert_eq!(read().trim(), "");
    agent.ok(&["fill", &field, "one"]);
    agent.ok(&["press", "Home", &field]);
    agent.ok(&["type", &field, "s"]);
    assert!(read().contains("ones"));
}

#[test]
fn codemirror_5() {
    let page = "<link rel=stylesheet href=/files/debian/codemirror/lib/codemirror.css>
        <script src=/files/debian/codemirror/lib/codemirror.js></script>
        <script src=/files/debian/codemirror/mode/python/python.js></script>
        <script>const editor = CodeMirror(box, { value: old, mode: 'python' }), read = () => editor.getValue(); ready()</script>";
    assert_fills(page, CODE, CODE);
}

#[test]
fn ace() {
    let page = "<script src=/files/ace/ace.js></script>
        <script>const editor = ace.edit(box, { value: old, mode: 'ace/mode/python' }), read = () => editor.getValue(); ready()</script>";
    assert_fills(page, CODE, CODE);
}

#[test]
fn monaco() {
    let page = "<script src=/files/vs/loader.js></script><script>
        require.config({ paths: { vs: '/files/vs' } });
        require(['vs/editor/editor.main'], () => {
          const editor = monaco.editor.create(box, { value: old, language: 'python' });
          window.read = () => editor.getValue();
          ready();
        })</script>";
    assert_fills(page, CODE, CODE);
}

#[test]
fn ckeditor() {
    let page = "<script src=/files/debian/ckeditor/ckeditor.js></script><script>box.innerHTML = '<p>Old <b>text</b></p><p>More</p>';
        const editor = CKEDITOR.replace(box, { versionCheck: false, on: { instanceReady: ready } }), read = () => editor.getData()</script>";
    assert_fills(page, "One <b>\n\nTwo", "<p>One &lt;b&gt;</p>\n\n<p>Two</p>\n");
}

#[test]
fn field_that_resists_is_filled_again_or_reported() {
    let agent = open(
        "<input aria-label=Title value=Old onbeforeinput='if (!this.dataset.once) this.setSelectionRange(9, 9); this.dataset.once = 1'>
        <input aria-label=Stubborn value=Kept oninput='this.value = \"Kept\"'>
        <input aria-label=Phone oninput='this.value = this.value.replace(/^(\\d{3})(\\d+)/, \"($1) $2\")'>
        <div contenteditable aria-label=Plain>Old <b>text</b></div>",
    );
    let [title, stubborn, phone, plain] =
        ["Title", "Stubborn", "Phone", "Plain"].map(|words| agent.at_line(words));
    for (field, wanted) in [(&title, "New"), (&plain, "One\nTwo")] {
        agent.ok(&["fill", field, wanted]);
        assert_eq!(agent.ok(&["get", "value", field])["value"], wanted);
    }
    assert_has(
        text(&agent.fails("not-ready", &["fill", &stubborn, "New"])["error"]),
        &["It now has \"Kept\""],
    );
    assert_has(text(&agent.ok(&["fill", &phone, "5550199"])["note"]), &["punctuation"]);
}

#[test]
fn field_that_uses_its_text_gets_it_once() {
    let agent = open(
        "<input aria-label=Scan oninput='fetch(\"/hooks/scan\", { method: \"POST\", body: this.value }); this.value = \"\"'>",
    );
    let failed = agent.fails("not-ready", &["fill", &agent.at_line("Scan"), "A1"]);
    assert_has(text(&failed["error"]), &["or has used it"]);
    hb_tests::eventually("the write", || (!agent.writes().is_empty()).then_some(()));
    assert_eq!(agent.writes(), ["POST /hooks/scan A1"]);
}

#[test]
fn block_is_not_filled_if_that_would_replace_its_neighbours() {
    let agent = open(
        "<main id=all><p contenteditable aria-label=First>One</p><p contenteditable>Two</p></main><script>
        onkeydown = (event) => {
          if (event.key !== 'a') return;
          all.contentEditable = true; all.focus(); getSelection().selectAllChildren(all); return false;
        }</script>",
    );
    agent.fails("wrong-target", &["fill", &agent.at_line("First"), "New"]);
    assert_has(&agent.snapshot(&[]), &["One", "Two"]);
}
