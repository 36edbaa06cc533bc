//! A DNS server that answers by a script, and remembers what it was asked.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};

use hickory_resolver::proto::op::{Message, ResponseCode};
use hickory_resolver::proto::rr::{RData, Record, RecordType};

pub struct Dns {
    pub address: SocketAddr,
    asked: Arc<Mutex<Vec<String>>>,
}

/// The addresses for one query, or `None` for a server failure.
pub type Records = Option<Vec<&'static str>>;

impl Dns {
    /// `script` gets each name, without its final dot, and whether IPv6 is wanted. Nothing is cached.
    pub fn start(script: impl FnMut(&str, bool) -> Records + Send + 'static) -> Self {
        Self::serve(script, false)
    }

    /// The same, with no reply at all in place of a failure.
    pub fn with_silence(script: impl FnMut(&str, bool) -> Records + Send + 'static) -> Self {
        Self::serve(script, true)
    }

    fn serve(
        mut script: impl FnMut(&str, bool) -> Records + Send + 'static,
        is_silent: bool,
    ) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let dns = Self { address: socket.local_addr().unwrap(), asked: Arc::default() };
        let asked = dns.asked.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok((length, client)) = socket.recv_from(&mut buffer) {
                let mut reply = Message::from_vec(&buffer[..length]).unwrap().into_response();
                let query = reply.queries[0].clone();
                let name = query.name().to_ascii().trim_end_matches('.').to_lowercase();
                asked.lock().unwrap().push(name.clone());
                let records = script(&name, query.query_type() == RecordType::AAAA);
                if records.is_none() && is_silent {
                    continue;
                } else if records.is_none() {
                    reply.metadata.response_code = ResponseCode::ServFail;
                }
                for address in records.unwrap_or_default() {
                    let data = RData::from(address.parse::<IpAddr>().unwrap());
                    reply.add_answer(Record::from_rdata(query.name().clone(), 0, data));
                }
                socket.send_to(&reply.to_vec().unwrap(), client).unwrap();
            }
        });
        dns
    }

    /// Each name that was asked for, once, in alphabetical order.
    pub fn asked(&self) -> Vec<String> {
        let mut names = self.asked.lock().unwrap().clone();
        names.sort();
        names.dedup();
        names
    }
}
