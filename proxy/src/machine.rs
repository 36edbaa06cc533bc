//! This machine's own addresses and networks, which are closed even when they are public.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hb_policy::Machine;
use if_addrs::{IfAddr, Interface};
use ipnet::IpNet;

use crate::lock;

/// Addresses come and go, as when a VPN connects, so the list is cached only for this long.
const CACHE_TIME: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct ThisMachine {
    proxy_ports: Vec<u16>,
    last: Mutex<Option<(Instant, Arc<Machine>)>>,
}

impl ThisMachine {
    pub(crate) fn new(proxy_ports: Vec<u16>) -> Self {
        Self { proxy_ports, last: Mutex::default() }
    }

    pub(crate) fn current(&self) -> io::Result<Arc<Machine>> {
        let mut last = lock(&self.last);
        if let Some((_, machine)) = last.as_ref().filter(|(read, _)| read.elapsed() < CACHE_TIME) {
            return Ok(machine.clone());
        }
        let mut machine = Machine::default();
        let interfaces = if_addrs::get_if_addrs()?;
        machine.addresses = interfaces.iter().map(Interface::ip).collect();
        machine.networks = interfaces.iter().filter_map(network).collect();
        machine.proxy_ports.clone_from(&self.proxy_ports);
        Ok(last.insert((Instant::now(), Arc::new(machine))).1.clone())
    }
}

/// The interface's network. A network wider than any real site's is ignored, because VPNs use those to capture all traffic.
fn network(interface: &Interface) -> Option<IpNet> {
    let (bits, min_bits) = match &interface.addr {
        IfAddr::V4(address) => (address.prefixlen, 16),
        IfAddr::V6(address) => (address.prefixlen, 48),
    };
    IpNet::new(interface.ip(), bits).ok().filter(|_| bits >= min_bits)
}
