//! The files with which both the card page and a gateway's approval page show a held request.
//!
//! A page serves them in one folder with its own, which must include `en.js`, `ja.js` and `host_page.js`.

/// Embeds the named files of a `folder`, which is relative to the calling file.
#[macro_export]
macro_rules! embed {
    ($folder:literal: $($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!($folder, "/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed!["../page":
    "card_en.js",
    "card_ja.js",
    "card_parts.js",
    "click_guard.js",
    "dom.js",
    "i18n.js",
    "icon.svg",
    "questions.css",
    "style.css",
    "visit_card.js",
    "write_card.js",
];

/// The content type and the content of the file `name`, which is among these or a page's `own`.
pub fn find(own: &[(&str, &'static str)], name: &str) -> Option<(&'static str, &'static str)> {
    let (_, content) = own.iter().chain(FILES).find(|(known, _)| *known == name)?;
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((content_type, content))
}
