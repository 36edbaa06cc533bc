//! Which addresses may use a proxy that listens on a port.

use std::collections::HashMap;
use std::net::IpAddr;

use hb_policy::inert;
use ipnet::IpNet;

use crate::refusal::{Code, Refusal};
use crate::usage::{Share, Usage};

/// The addresses that may connect, and how many connections each has.
pub(crate) struct ClientAddresses {
    /// If this is empty, any address may connect.
    ranges: Vec<IpNet>,
    open: HashMap<IpAddr, Usage>,
}

impl ClientAddresses {
    pub(crate) fn new(ranges: Vec<IpNet>) -> Self {
        Self { ranges, open: HashMap::new() }
    }

    /// Counts a connection from `address`, which may have up to `limit`.
    pub(crate) fn admit(&mut self, address: IpAddr, limit: usize) -> Result<Share, Refusal> {
        let address = address.to_canonical();
        if !self.ranges.is_empty() && !self.ranges.iter().any(|range| range.contains(&address)) {
            let cause = format!("This proxy does not serve {address}.");
            return Err(Refusal::new(
                Code::ClientAddress,
                cause,
                "Ask its owner to add the address with --clients.",
            ));
        }
        if self.open.len() == self.open.capacity() {
            self.open.retain(|_, usage| usage.total() > 0);
            self.open.reserve(self.open.len());
        }
        let counted = self.open.entry(address).or_default().try_take_one(limit);
        counted.ok_or_else(|| {
            Refusal::too_many_connections(&format!(
                "{address} has the {limit} connections of client_connections"
            ))
        })
    }
}

/// An address, or a range of them.
pub(crate) fn parse_range(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    let range = text.parse().or_else(|_| crate::options::parse_address(text).map(IpNet::from));
    let range = range.map_err(|_| {
        format!("\"{}\" is not an address or a range, such as 10.1.0.0/16", inert(text))
    })?;
    if range != range.trunc() {
        return Err(format!("write {} for the range, or {} alone", range.trunc(), range.addr()));
    }
    Ok(range)
}
