//! Finds out who caused a write, and announces one that is withheld because the page sent it by itself.
//!
//! Nothing here lets a write pass. A write that is not withheld still needs the user's approval.

use hb_control::{Event, Kind, Unattributed};
use hb_policy::{Keep, mask_url};
use hyper::HeaderMap;

use super::policy_watch::PolicyWatch;
use crate::digest::random_id;
use crate::hold::{Attributed, Spool, Subject, has_typed_text};
use crate::refusal::{Code, Refusal};

/// A write or a message that is being withheld.
pub(super) struct Write<'a> {
    pub(super) headers: &'a HeaderMap,
    pub(super) body: &'a Spool,
    pub(super) attributed: &'a Attributed,
    /// If so, the user may be logging in, and the event has only the method and the origin.
    pub(super) is_in_takeover: bool,
}

pub(super) async fn attribute(watch: &PolicyWatch, body: &Spool) -> Attributed {
    let write = Unattributed {
        id: random_id(32),
        kind: if watch.is_http_request() { Kind::Write } else { Kind::WebSocket },
        method: watch.request.method().into(),
        url: watch.request.target().to_string(),
        sha256: body.sha256().into(),
    };
    let settings = watch.tenant().settings.current();
    watch.tenant().attributor.ask(write, &settings.secrets.redactor).await
}

/// Tells the approvers of one more withheld write of `shape`. Returns the refusal that stands for it.
pub(super) async fn announce(watch: &PolicyWatch, shape: &Subject, write: Write<'_>) -> Refusal {
    let Write { headers, body, attributed, is_in_takeover } = write;
    let tenant = watch.tenant();
    let settings = tenant.settings.current();
    let target = watch.request.target();
    let redactor = &settings.secrets.redactor;
    let has_typed_text =
        !is_in_takeover && has_typed_text(attributed, target, headers, body, redactor).await;
    let mut withheld = tenant.withheld.count(shape);
    withheld.has_typed_text = has_typed_text;
    withheld.method = format!("{:.32}", settings.redact(watch.request.method()));
    // An agent reads this, so it is masked as strictly as a stored URL is.
    let keep = if is_in_takeover { Keep::Origin } else { Keep::PlainValues };
    withheld.url = mask_url(&settings.redact(&target.to_string()), keep);
    let next = format!("If it is needed, `hb browser ask {}` has the next one held.", withheld.id);
    tenant.holds.announce(Event::Withheld(withheld));
    refusal(watch, next)
}

pub(super) fn refusal(watch: &PolicyWatch, next: impl Into<String>) -> Refusal {
    let cause = format!(
        "The page sent this to {} by itself, so the user was not asked. Nothing was sent.",
        watch.site()
    );
    Refusal::new(Code::Withheld, cause, next)
}
