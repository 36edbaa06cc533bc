//! Shows a push as the refs that it changes, and a batch of Git LFS as the objects that it uploads.

use hb_policy::git::{GitBody, LfsUpload, Push, RefChange};
use hb_policy::inert;

use super::Preview;
use super::mask::Masker;
use super::shown::{MAX_FIELDS, VALUE_CHARACTERS};
use crate::redact::TextRedactor;

/// `None` for a body that needs no special preview.
pub(crate) fn git_preview(body: &GitBody, redactor: &TextRedactor) -> Option<Preview> {
    let (lines, has_more) = match body {
        GitBody::Push(push) => {
            let has_pack = push.updates.iter().any(|update| update.change() != RefChange::Delete);
            (push_lines(push, redactor), has_pack)
        }
        GitBody::LfsUpload(upload) => (upload_lines(upload, redactor), false),
        GitBody::Probe | GitBody::LfsDownload | GitBody::LfsLockCheck => return None,
    };
    let mut shown: Vec<_> = lines.iter().take(MAX_FIELDS).map(|line| inert(line)).collect();
    let left_out = lines.len() - shown.len();
    shown.extend((left_out > 0).then(|| format!("[and {left_out} more]")));
    Some(Preview {
        text: shown.join("\n"),
        truncated: has_more || left_out > 0,
        ..Preview::default()
    })
}

/// The list may be cut, so it begins with the totals, and the most destructive changes come first.
fn push_lines(Push { updates, options, .. }: &Push, redactor: &TextRedactor) -> Vec<String> {
    let mut totals = Vec::new();
    let mut refs = Vec::new();
    let kinds = [
        (RefChange::Delete, "DELETE", "deletes"),
        (RefChange::Update, "update", "updates"),
        (RefChange::Create, "create", "creates"),
    ];
    for (change, mark, verb) in kinds {
        let alike: Vec<_> = updates.iter().filter(|update| update.change() == change).collect();
        totals
            .extend((!alike.is_empty()).then(|| format!("{verb} {}", counted(alike.len(), "ref"))));
        refs.extend(alike.iter().map(|update| {
            let old = if change == RefChange::Create { "(none)" } else { &update.old };
            let new = if change == RefChange::Delete { "(none)" } else { &update.new };
            format!("{mark} {} {old} -> {new}", update.name)
        }));
    }
    totals.extend(
        (!options.is_empty()).then(|| format!("has {}", counted(options.len(), "push option"))),
    );
    let options =
        options.iter().map(|option| format!("push option: {}", shortened(option, redactor)));
    std::iter::once(format!("git push: {}", totals.join(", "))).chain(refs).chain(options).collect()
}

fn upload_lines(
    LfsUpload { ref_name, objects, .. }: &LfsUpload,
    redactor: &TextRedactor,
) -> Vec<String> {
    let bytes: u128 = objects.iter().map(|object| u128::from(object.size)).sum();
    let purpose = ref_name.as_ref().map(|name| format!(", for {}", shortened(name, redactor)));
    let files = counted(objects.len(), "file");
    let heading =
        format!("Git LFS: uploads {files}, {bytes} bytes in all{}", purpose.unwrap_or_default());
    let each = objects.iter().map(|object| format!("{} {} bytes", object.oid, object.size));
    std::iter::once(heading).chain(each).collect()
}

fn shortened(text: &str, redactor: &TextRedactor) -> String {
    let text = Masker::default().text(&redactor.redact(text));
    let is_cut = text.chars().nth(VALUE_CHARACTERS).is_some();
    format!("{text:.VALUE_CHARACTERS$}{}", if is_cut { "…" } else { "" })
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
