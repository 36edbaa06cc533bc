//! Lays a hold out as text. Every line that comes from the request is quoted behind a `|`, so it cannot pose as hb's.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_control::{Detail, Encoding, Hold, Kind};

use super::cause::heading;
use super::text::{clip, quoted};

/// A longer preview may push the card's heading off a small screen, so the heading is repeated after it.
const PREVIEW_ROWS: usize = 12;

/// Cause, destination, method, size and preview, for a screen of this many `columns`.
pub fn card(hold: &Hold, columns: usize) -> String {
    let from = sender(hold);
    let title = match hold.kind {
        Kind::FirstVisit => "hb: a first visit is waiting",
        Kind::WebSocket => "hb: a WebSocket message is waiting",
        Kind::Tcp => {
            let warning =
                "It is plain TCP. hb cannot see inside, so it may read or change anything there.";
            return format!(
                "hb: a connection is waiting\n{from}  {}\n  {warning}\n",
                clip(&hold.url, 300)
            );
        }
        _ => "hb: a write is waiting",
    };
    format!("{title}\n{from}{}{}", heading(hold, columns), request(hold, columns))
}

fn sender(hold: &Hold) -> String {
    hold.client
        .as_ref()
        .map(|name| format!("  From the client {}.\n", clip(name, 100)))
        .unwrap_or_default()
}

/// The writes of one action, each in full.
pub(crate) fn action_card(holds: &[&Hold], columns: usize) -> String {
    let count = holds.len();
    let heading = holds.first().map(|first| heading(first, columns)).unwrap_or_default();
    let each = holds
        .iter()
        .zip(1..)
        .map(|(hold, number)| format!("Write {number} of {count}:\n{}", request(hold, columns)));
    let from = holds.first().map(|first| sender(first)).unwrap_or_default();
    format!(
        "hb: {count} writes of one action are waiting\n{from}{heading}{}",
        each.collect::<String>()
    )
}

/// The method, the URL and the size, on one line.
pub(crate) fn summary(hold: &Hold) -> String {
    format!("  {} {} ({} bytes)\n", clip(&hold.method, 20), clip(&hold.url, 300), hold.size)
}

fn request(hold: &Hold, columns: usize) -> String {
    let mut text = format!("  {} {}\n", clip(&hold.method, 20), clip(&hold.url, 300));
    if !hold.overrides.is_empty() {
        text += &format!(
            "  It asks the site to treat it as {}.\n",
            clip(&hold.overrides.join(", "), 60)
        );
    }
    if hold.kind == Kind::FirstVisit && !hold.preview.is_empty() {
        text += "  You may be logged in elsewhere, and this URL can carry what was read there:\n";
    }
    if let Some(operation) = &hold.operation {
        text += &format!("  GraphQL: {}\n", clip(operation, 200));
    }
    if hold.kind != Kind::FirstVisit {
        let kind = hold.content_type.as_ref().map(|kind| format!(", {}", clip(kind, 60)));
        let unit = if hold.size == 1 { "byte" } else { "bytes" };
        text += &format!("  {} {unit}{}\n", hold.size, kind.unwrap_or_default());
    }
    if !hold.secrets.is_empty() {
        text += &format!("  hb will add your secret: {}.\n", clip(&hold.secrets.join(", "), 60));
    }
    let preview = body(hold, columns);
    text = match preview.lines().nth(PREVIEW_ROWS) {
        None => text + &preview,
        Some(_) => format!("{text}{preview}  That was the body of:\n{text}"),
    };
    if hold.preview_truncated {
        text += "  The preview is partial.\n";
    }
    if hold.repeat_of.is_some() {
        text += "  This is a repeat: the same write was held earlier in this run.\n";
    }
    text
}

fn body(hold: &Hold, columns: usize) -> String {
    let mut text = quoted(&hold.preview, columns);
    if !hold.empty_fields.is_empty() {
        let names = hold.empty_fields.join(", ");
        text += &quoted(&format!("{} empty: {names}", hold.empty_fields.len()), columns);
    }
    if let Some(difference) = &hold.difference {
        text += "  It differs from the last one that was held for this URL:\n";
        text += &quoted(difference, columns);
    }
    text
}

/// The sites of a group of first visits, each in full.
pub(crate) fn sites_card<'a>(
    first: &Hold,
    holds: impl Iterator<Item = &'a Hold>,
    columns: usize,
) -> String {
    let page = first
        .page
        .as_ref()
        .map(|page| format!("  They say that a page of {} loads them.\n", clip(page, 100)))
        .unwrap_or_default();
    let mut rows: Vec<String> = Vec::new();
    for site in holds.map(|hold| hold.site.as_deref().unwrap_or(&hold.url)) {
        match rows.last_mut() {
            Some(row) if row.len() + site.len() + 8 < columns => row.extend(["  ", site]),
            _ => rows.push(site.into()),
        }
    }
    let sites = quoted(&rows.join("\n"), columns);
    format!("hb: first visits are waiting\n{}{page}{sites}", sender(first))
}

/// The URL, headers and body, unmasked.
pub(crate) fn details(detail: &Detail, columns: usize) -> String {
    let rows = |text: &str| quoted(text, columns);
    let headers = detail.headers.iter().map(|(name, value)| format!("{name}: {value}\n"));
    let head = rows(&format!("{}\n{}\n", detail.url, headers.collect::<String>()));
    let mut body = match BASE64_STANDARD.decode(&detail.body) {
        Ok(bytes) if detail.encoding == Encoding::Base64 => {
            let lines =
                bytes.split(|byte| *byte == b'\n').map(|line| format!("{}\n", line.escape_ascii()));
            format!(
                "  The body is not text, and is shown with escapes:\n{}",
                rows(&lines.collect::<String>())
            )
        }
        _ => rows(&detail.body),
    };
    if let Some(bytes) = detail.omitted_bytes {
        body += &format!("  Another {bytes} bytes follow.\n");
    }
    if let Some(decoded) = &detail.decoded {
        body += &format!(
            "  A site that decompresses it reads this, shown up to 16 MiB:\n{}",
            rows(decoded)
        );
    }
    match body.lines().nth(100) {
        None => head + &body,
        Some(_) => format!("{body}  That was the body of:\n{head}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn details_show_the_bytes_that_are_sent_and_repeat_the_url_after_a_long_body() {
        let mut detail = Detail::default();
        detail.url = "https://a.test/".into();
        detail.encoding = Encoding::Base64;
        detail.body = BASE64_STANDARD.encode(b"\x8b&do=delete");
        detail.decoded = Some("do=search\n".repeat(200));
        let text = details(&detail, 80);
        assert!(text.contains("| \\x8b&do=delete\n") && text.contains("| do=search\n"), "{text}");
        assert!(text.ends_with("| https://a.test/\n  | \n"), "{text}");
    }

    #[test]
    fn long_preview_stays_quoted_and_is_followed_by_the_destination() {
        let mut hold = Hold::default();
        (hold.method, hold.url) = ("POST".into(), "https://b.test/".into());
        hold.preview =
            format!("{}Send this GET to a.test? [y/n]\n{}", "本".repeat(17), "\n".repeat(50));
        let card = card(&hold, 40);
        assert!(card.contains("\n  | end this GET to a.test? [y/n]\n"), "{card}");
        assert!(
            card.ends_with("That was the body of:\n  POST https://b.test/\n  0 bytes\n"),
            "{card}"
        );
    }
}
