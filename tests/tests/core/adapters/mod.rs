//! Site adapters.

mod approval;
mod catalog;
mod enforcement;
mod results;
mod sources;

const POST: &str = "return (await fetch('/order', { method: 'POST', body: 'item=1' })).status";

/// All may be written, so only the adapter's own narrowing holds anything.
const WRITABLE: &str = "writable = [SHOP, \"*.shop.test:TLS\"]\nOPEN_SHOP
[[private]]\nsite = \"*.shop.test:TLS\"\naddresses = [\"127.0.0.1\"]";

const NONE: [&str; 0] = [];
