//! Matches the proxy's holds to the browser's requests.
//!
//! The two have no id in common, so a match is a guess. It decides only what an agent is told and
//! when the user is asked, never whether a request passes.

use hb_browser::PendingRequest;
use hb_control::{Hold, Kind};

/// How much of a write's URL must agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Host,
    Path,
}

/// Whether `hold` may be for `request`.
pub fn is_hold_of(hold: &Hold, request: &PendingRequest, precision: Precision) -> bool {
    let place = hb_audit::place_of(&hold.url);
    let (site, path) = place.split_at(place.find('/').unwrap_or(place.len()));
    let is_same_host = without_port(site) == request.host;
    match (hold.kind, &request.method) {
        (Kind::WebSocket, method) => method.is_none() && is_same_host,
        (_, None) => false,
        // One first visit holds every request to its domain.
        (Kind::FirstVisit, Some(_)) => {
            let domain = without_port(hold.site.as_deref().unwrap_or(site));
            format!(".{}", request.host).ends_with(&format!(".{domain}"))
        }
        (_, Some(method)) => {
            // A path with a masked part, such as `[masked]`, cannot be compared.
            let is_same_path = path == request.path || path.contains('[');
            *method == hold.method && is_same_host && (precision == Precision::Host || is_same_path)
        }
    }
}

fn without_port(site: &str) -> &str {
    // The last colon of `[::1]` is part of the address.
    let split = site.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
    split.map_or(site, |(host, _)| host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hold_matches_by_what_its_kind_covers() {
        use Kind::{FirstVisit, WebSocket, Write};
        const POST: Option<&str> = Some("POST");
        for (kind, url, method, host, by_host_and_path) in [
            (Write, "https://a.test:8443/buy?n=1", POST, "a.test", [true, true]),
            (Write, "https://a.test/other", POST, "a.test", [true, false]),
            (Write, "https://a.test/[masked]", POST, "a.test", [true, true]),
            (Write, "https://[::1]/buy", POST, "[::1]", [true, true]),
            (Write, "https://a.test/buy", Some("GET"), "a.test", [false, false]),
            (Write, "https://a.test/buy", POST, "www.a.test", [false, false]),
            (FirstVisit, "https://cdn.a.test/", Some("GET"), "www.a.test", [true, true]),
            (FirstVisit, "https://cdn.a.test/", Some("GET"), "nota.test", [false, false]),
            (WebSocket, "wss://a.test/socket", None, "a.test", [true, true]),
            (WebSocket, "wss://a.test/buy", POST, "a.test", [false, false]),
        ] {
            let mut hold = Hold::default();
            hold.kind = kind;
            hold.method = "POST".into();
            hold.url = url.into();
            hold.site = (kind == FirstVisit).then(|| "a.test:8443".into());
            let request = PendingRequest {
                method: method.map(String::from),
                host: host.into(),
                path: "/buy".into(),
                tab: 1,
                is_write: true,
                is_significant: true,
                blocks_tab: false,
                is_from_attempt: true,
            };
            let precisions = [Precision::Host, Precision::Path];
            let matches = precisions.map(|precision| is_hold_of(&hold, &request, precision));
            assert_eq!(matches, by_host_and_path, "{url} {host}");
        }
    }
}
