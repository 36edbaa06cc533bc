//! A DNS server that resolves every name to a loopback address, for programs that ignore the proxy
//! variables. No query leaves the sandbox.

use std::io;
use std::net::{Ipv4Addr, UdpSocket};

use hickory_proto::op::{Message, MessageType};
use hickory_proto::rr::{RData, Record, RecordType};

use super::ports::WILDCARD_ADDRESS;
use crate::message::HOSTNAME;

/// Listens on 127.0.0.1:53, where C libraries send queries by default.
pub(super) fn listen() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 53))?;
    socket.set_nonblocking(true)?;
    let socket = tokio::net::UdpSocket::from_std(socket)?;
    tokio::spawn(async move {
        let mut buffer = [0; 1500];
        while let Ok((length, client)) = socket.recv_from(&mut buffer).await {
            if let Some(reply) = buffer.get(..length).and_then(answer) {
                let _ = socket.send_to(&reply, client).await;
            }
        }
    });
    Ok(())
}

/// Answers that every name exists, and has only an IPv4 address.
fn answer(query: &[u8]) -> Option<Vec<u8>> {
    let query = Message::from_vec(query).ok()?;
    let question = query.queries.first().filter(|_| query.message_type == MessageType::Query)?;
    let mut reply = Message::response(query.id, query.op_code);
    reply.metadata.recursion_desired = query.recursion_desired;
    reply.metadata.recursion_available = true;
    reply.add_query(question.clone());
    if question.query_type() == RecordType::A {
        let name = question.name().clone();
        let is_own =
            name.is_localhost() || name.to_ascii().eq_ignore_ascii_case(&format!("{HOSTNAME}."));
        let address = if is_own { Ipv4Addr::LOCALHOST } else { WILDCARD_ADDRESS };
        reply.add_answer(Record::from_rdata(name, 3600, RData::A(address.into())));
    }
    reply.to_vec().ok()
}
