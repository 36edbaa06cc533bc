//! What the supervisor and the guest say on the control stream: JSON, each with its length first.

use std::ffi::OsString;
use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The folder that the work folder is mounted on.
pub const WORKSPACE: &str = "/workspace";

/// A writable folder of the sandbox, where the guest puts the CA certificate and the home folder.
pub const RUN_FOLDER: &str = "/run/hb";

/// The supervisor's first message. Each later one is the number of a signal for the workload.
#[derive(Debug, Serialize, Deserialize)]
pub struct Start {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub has_workspace: bool,
    pub ca_pem: String,
    pub ca_spki: String,
    /// Ports on the sandbox's loopback that lead to the proxy, as if they were the origin's.
    pub direct_ports: Vec<u16>,
}

/// A message from the guest. The workload may have taken the guest over, so none is trusted.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Started,
    /// The workload did not start.
    Failed {
        status: u8,
        cause: String,
        next: String,
    },
    /// The workload has ended. Its status is as a shell would give it.
    Exited {
        status: u8,
    },
}

pub async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    let length = u32::try_from(json.len()).map_err(io::Error::other)?;
    stream.write_all(&[length.to_be_bytes().as_slice(), &json].concat()).await?;
    stream.flush().await
}

/// Reads one message of at most `limit` bytes.
pub async fn receive<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
    limit: u32,
) -> io::Result<T> {
    let length = stream.read_u32().await?;
    if length > limit {
        return Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "a message on the link is too long",
        ));
    }
    let mut json = vec![0; length as usize];
    stream.read_exact(&mut json).await?;
    Ok(serde_json::from_slice(&json)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_oversized_message_is_refused_before_it_is_read() {
        let error = receive::<Report>(&mut [0xff; 4].as_slice(), 4096).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    }
}
