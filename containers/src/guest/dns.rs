//! A DNS server that resolves every name to a loopback address, for programs that ignore the proxy
//! variables. No query leaves the sandbox.

use std::io;
use std::net::{Ipv4Addr, UdpSocket};

use hickory_proto::op::{Message, MessageType};
use hickory_proto::rr::{RData, Record, RecordType};

use crate::message::HOSTNAME;

/// A name gets another address when a reloaded policy lists it under `[[tcp]]`.
const TTL_SECONDS: u32 = 1;

/// Listens on 127.0.0.1:53, where C libraries send queries by default. `look_up` gives the addresses of
/// another machine.
pub(super) fn listen(look_up: impl Fn(&str) -> Vec<Ipv4Addr> + 'static) -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 53))?;
    socket.set_nonblocking(true)?;
    let socket = tokio::net::UdpSocket::from_std(socket)?;
    tokio::task::spawn_local(async move {
        let mut buffer = [0; 1500];
        while let Ok((length, client)) = socket.recv_from(&mut buffer).await {
            if let Some(reply) = buffer.get(..length).and_then(|query| answer(query, &look_up)) {
                let _ = socket.send_to(&reply, client).await;
            }
        }
    });
    Ok(())
}

/// Answers that every name exists, and has only an IPv4 address.
fn answer(query: &[u8], look_up: impl Fn(&str) -> Vec<Ipv4Addr>) -> Option<Vec<u8>> {
    let query = Message::from_vec(query).ok()?;
    let question = query.queries.first().filter(|_| query.message_type == MessageType::Query)?;
    let mut reply = Message::response(query.id, query.op_code);
    reply.metadata.recursion_desired = query.recursion_desired;
    reply.metadata.recursion_available = true;
    reply.add_query(question.clone());
    if question.query_type() == RecordType::A {
        let name = question.name().clone();
        let text = name.to_ascii().trim_end_matches('.').to_ascii_lowercase();
        let is_own = name.is_localhost() || text == HOSTNAME;
        let addresses = if is_own { vec![Ipv4Addr::LOCALHOST] } else { look_up(&text) };
        let record = |address: Ipv4Addr| {
            Record::from_rdata(name.clone(), TTL_SECONDS, RData::A(address.into()))
        };
        reply.add_answers(addresses.into_iter().map(record));
    }
    reply.to_vec().ok()
}
