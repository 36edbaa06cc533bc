//! Counts and finds elements with DevTools' own search, which also looks into closed shadow roots.
//!
//! A search covers all the frames of a session.

use futures_util::future::try_join_all;
use hb_api::{Code, Fault, Result};

use crate::cdp::Session;
use crate::cdp::methods::{
    DescribeFoundNode, DiscardSearch, EnableDom, GetDocument, GetDomCounters, GetSearchResults,
    Search,
};
use crate::cdp::types::NodeId;
use crate::page::Page;

/// The most elements of which hb reads the whole tree. Chromium needs some 10 KiB for each.
pub(super) const MAX_ELEMENTS: u64 = 50_000;

/// The most fields that hb checks for secrets in a page with more elements than that.
const MAX_FIELDS: u64 = 2000;

/// This is the start of any tag, so it matches every element.
const ALL_ELEMENTS: &str = "<";
const INPUTS_BY_TAG: &str = "<input>";
const INPUTS_BY_SELECTOR: &str = "input:where(*)";

/// These types are never secret, and a long table often has one in each row.
const TEXT_INPUTS: &str =
    "input:not([type=checkbox], [type=radio], [type=submit], [type=button], [type=hidden])";

/// Whether the frames of `session` have more than [`MAX_ELEMENTS`] together.
pub(super) async fn is_large(session: &Session) -> Result<bool> {
    // This count takes no time, but it includes text, other tabs and nodes that are garbage.
    let in_process = session.call(GetDomCounters {}).await.ok().and_then(|counters| counters.nodes);
    if in_process.is_some_and(|nodes| nodes <= MAX_ELEMENTS) {
        return Ok(false);
    }
    Ok(count(session, ALL_ELEMENTS).await? > MAX_ELEMENTS)
}

/// Every `<input>` that could be a secret field.
pub(super) async fn text_inputs(page: &Page, session: &Session) -> Result<Vec<NodeId>> {
    let lock = page.with_tab(|tab| tab.search_lock.clone())?;
    let _only_search = lock.lock().await;
    let (by_tag, by_selector) =
        tokio::try_join!(count(session, INPUTS_BY_TAG), count(session, INPUTS_BY_SELECTOR))?;
    // In some versions of Chromium, a selector does not reach into shadow roots.
    let query = if by_tag == by_selector { TEXT_INPUTS } else { INPUTS_BY_TAG };
    session.send(GetDocument { depth: 0 });
    let found = find(session, query).await;
    // This discards the search. Chromium would otherwise report each change near what it has found.
    session.send(GetDocument { depth: 0 });
    found
}

async fn count(session: &Session, query: &str) -> Result<u64> {
    session.send(EnableDom {});
    let search = session.call(Search { query }).await?;
    session.send(DiscardSearch { search_id: &search.search_id });
    Ok(search.result_count)
}

async fn find(session: &Session, query: &str) -> Result<Vec<NodeId>> {
    let search = session.call(Search { query }).await?;
    let to_index = match search.result_count {
        0 => return Ok(Vec::new()),
        count @ ..=MAX_FIELDS => count,
        _ => return Err(too_many_fields()),
    };
    let results = GetSearchResults { search_id: &search.search_id, from_index: 0, to_index };
    let found = session.call(results).await?.node_ids;
    let described = found.into_iter().map(|node_id| session.call(DescribeFoundNode { node_id }));
    Ok(try_join_all(described).await?.iter().map(|found| found.node.backend_node_id).collect())
}

fn too_many_fields() -> Fault {
    let message = format!(
        "The page has over {MAX_ELEMENTS} elements and over {MAX_FIELDS} fields, which are too many to check for secrets."
    );
    Fault::new(Code::TooLarge, message, "Read it with `get text`, or open a page that lists less.")
}
