//! Works out which of the proxy's holds an adapter is waiting for.
//!
//! A page makes requests of its own, such as analytics, and the user should not be asked about those.
//! The result decides only when the user is asked, and never whether a request passes.

use std::time::Duration;

use hb_browser::PendingRequest;
use hb_control::{Hold, Kind};
use hb_run::approvals::{Precision, is_hold_of};
use tokio::time::Instant;

/// How long the browser gets to report the request that a new hold belongs to.
pub(super) const ATTRIBUTION_DELAY: Duration = Duration::from_millis(100);

/// A page that is still parsing this long after a hold may be waiting for a held script.
const PARSE_DELAY: Duration = Duration::from_secs(1);

/// An adapter that has had no request in flight for this long may be waiting for one of the page's.
const STALL_DELAY: Duration = Duration::from_secs(5);

/// A hold that only the user can answer.
pub(super) struct Candidate<'a> {
    pub(super) number: u64,
    pub(super) since: Instant,
    pub(super) hold: &'a Hold,
}

impl Candidate<'_> {
    fn is_attributed(&self) -> bool {
        self.since.elapsed() >= ATTRIBUTION_DELAY
    }
}

#[derive(Clone, Copy)]
pub(super) enum Phase {
    /// The page is loading, and lacks its document or a script that the document waits for.
    Parsing,
    /// The page is parsed, and the adapter's function has not been called yet.
    Parsed,
    /// The function was called when the run had had this many holds.
    Called { holds_before: u64 },
}

pub(super) struct BlockingHoldFinder {
    /// When the adapter last had a request in flight.
    last_busy: Instant,
    /// The number of the latest hold when the adapter stalled. It is set only once, or a page that
    /// keeps writing would keep the adapter's clock stopped.
    last_before_stall: Option<u64>,
}

impl BlockingHoldFinder {
    pub(super) fn new() -> Self {
        Self { last_busy: Instant::now(), last_before_stall: None }
    }

    /// The number of the hold that blocks the adapter. `requests` are those that the browser waits for.
    pub(super) fn find(
        &mut self,
        phase: Phase,
        holds: &[Candidate<'_>],
        requests: &[PendingRequest],
    ) -> Option<u64> {
        let is_busy =
            requests.iter().any(|request| request.is_from_attempt && request.method.is_some());
        if is_busy || !matches!(phase, Phase::Called { .. }) {
            self.last_busy = Instant::now();
        }
        let mut attributed = holds.iter().filter(|candidate| candidate.is_attributed());
        let blocking = match phase {
            Phase::Parsed => None,
            Phase::Parsing => attributed.find(|candidate| {
                candidate.since.elapsed() >= PARSE_DELAY
                    && requests.iter().any(|request| {
                        request.is_significant
                            && is_hold_of(candidate.hold, request, Precision::Path)
                    })
            }),
            Phase::Called { holds_before } => {
                let own = attributed
                    .find(|held| is_from_adapter(held.number, held.hold, holds_before, requests));
                own.or_else(|| self.after_stall(holds, holds_before))
            }
        };
        blocking.map(|candidate| candidate.number)
    }

    /// The page's request that a stalled adapter is most likely waiting for.
    fn after_stall<'a>(
        &mut self,
        holds: &'a [Candidate<'a>],
        holds_before: u64,
    ) -> Option<&'a Candidate<'a>> {
        let is_beacon = |hold: &Hold| hold.kind == Kind::Write && hold.beacon;
        let suspects = holds.iter().filter(|held| {
            held.is_attributed() && held.number > holds_before && !is_beacon(held.hold)
        });
        if self.last_busy.elapsed() >= STALL_DELAY && self.last_before_stall.is_none() {
            self.last_before_stall = suspects.clone().map(|held| held.number).max();
        }
        let last = self.last_before_stall?;
        // A request that the page sends again and again is the least likely to be awaited.
        let repetitions = |suspect: &&Candidate<'_>| {
            holds.iter().filter(|held| held.hold.url == suspect.hold.url).count()
        };
        suspects.filter(|held| held.number <= last).min_by_key(repetitions)
    }
}

/// Whether the adapter may have made the request of the hold with this `number`.
///
/// A write counts as the adapter's unless the browser shows that the page made it. A worker's is not shown at all.
pub(super) fn is_from_adapter(
    number: u64,
    hold: &Hold,
    holds_before: u64,
    requests: &[PendingRequest],
) -> bool {
    let mut held =
        requests.iter().filter(|request| is_hold_of(hold, request, Precision::Path)).peekable();
    match hold.kind {
        Kind::FirstVisit => held.any(|request| request.is_from_attempt && request.is_significant),
        _ => {
            number > holds_before
                && (held.peek().is_none() || held.any(|request| request.is_from_attempt))
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    const CALLED: Phase = Phase::Called { holds_before: 0 };

    fn held_post(path: &str) -> Hold {
        let mut hold = Hold::default();
        hold.kind = Kind::Write;
        hold.method = "POST".into();
        hold.url = format!("https://shop.test{path}");
        hold
    }

    fn page_post(path: &str) -> PendingRequest {
        PendingRequest {
            method: Some("POST".into()),
            host: "shop.test".into(),
            path: path.into(),
            is_from_attempt: false,
            is_write: true,
            is_significant: true,
            tab: 1,
            blocks_tab: false,
        }
    }

    /// Numbers the holds from 1.
    fn candidates(holds: &[Hold]) -> Vec<Candidate<'_>> {
        holds
            .iter()
            .zip(1..)
            .map(|(hold, number)| Candidate { number, since: Instant::now(), hold })
            .collect()
    }

    #[tokio::test(start_paused = true)]
    async fn adapters_write_blocks_it_and_the_pages_does_not() {
        let holds = ["/track", "/order"].map(held_post);
        let holds = candidates(&holds);
        let requests =
            [page_post("/track"), PendingRequest { is_from_attempt: true, ..page_post("/order") }];
        let mut finder = BlockingHoldFinder::new();
        assert_eq!(finder.find(CALLED, &holds, &requests), None);
        sleep(ATTRIBUTION_DELAY).await;
        assert_eq!(finder.find(CALLED, &holds, &requests), Some(2));
        assert_eq!(finder.find(Phase::Called { holds_before: 2 }, &holds, &requests), None);
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_adapter_waits_for_the_pages_rarest_write_but_not_for_later_ones() {
        let holds = ["/track", "/track", "/order", "/track"].map(held_post);
        let holds = candidates(&holds);
        let requests = ["/track", "/order"].map(page_post);
        let mut finder = BlockingHoldFinder::new();
        sleep(STALL_DELAY - Duration::from_millis(1)).await;
        assert_eq!(finder.find(CALLED, &holds[..3], &requests), None);
        sleep(Duration::from_millis(1)).await;
        assert_eq!(finder.find(CALLED, &holds[..3], &requests), Some(3));
        assert_eq!(finder.find(CALLED, &holds[3..], &requests), None);
    }

    #[tokio::test(start_paused = true)]
    async fn hold_blocks_the_load_only_while_the_page_cannot_finish_parsing() {
        let holds = [held_post("/config")];
        let holds = candidates(&holds);
        let requests = [page_post("/config")];
        let mut finder = BlockingHoldFinder::new();
        sleep(ATTRIBUTION_DELAY).await;
        assert_eq!(finder.find(Phase::Parsing, &holds, &requests), None);
        sleep(PARSE_DELAY).await;
        assert_eq!(finder.find(Phase::Parsing, &holds, &requests), Some(1));
        assert_eq!(finder.find(Phase::Parsed, &holds, &requests), None);
    }
}
