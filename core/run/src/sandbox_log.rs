//! The file in a run's folder that has what the sandbox printed to stderr, with URLs masked.

use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use hb_policy::Keep;
use hb_store::mask::mask_text;
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

pub const FILE_NAME: &str = "sandbox.log";

/// The sandbox is not trusted, so what it prints beyond this is dropped.
const MAX_BYTES: u64 = 1 << 20;

pub(crate) fn create(folder: &Path) -> io::Result<File> {
    let mut options = std::fs::File::options();
    options
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(folder.join(FILE_NAME))
        .map(File::from_std)
}

/// The log's text, which is empty if it cannot be read.
pub fn read(folder: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(folder.join(FILE_NAME)).unwrap_or_default()).into()
}

/// Reads `output` to its end, even after the log is full, so that the sandbox never blocks on it.
pub(crate) async fn copy(mut output: impl AsyncRead + Unpin, mut log: impl AsyncWrite + Unpin) {
    let _ = copy_masked((&mut output).take(MAX_BYTES), &mut log).await;
    if output.read_u8().await.is_ok() {
        let _ = log.write_all(b"\nhb: the log ends here, at 1 MiB. The rest was dropped.\n").await;
        let _ = log.flush().await;
    }
    let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
}

async fn copy_masked(
    output: impl AsyncRead + Unpin,
    mut log: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut output = BufReader::new(output);
    let mut line = Vec::new();
    while output.read_until(b'\n', &mut line).await? > 0 {
        log.write_all(mask_text(&String::from_utf8_lossy(&line), Keep::Names).as_bytes()).await?;
        line.clear();
    }
    log.flush().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn url_that_comes_in_two_pieces_is_masked() {
        let output = AsyncReadExt::chain(&b"one\nat https://a.test/?ti"[..], &b"cket=7"[..]);
        let mut log = Vec::new();
        copy(output, &mut log).await;
        assert_eq!(log, b"one\nat https://a.test/?ticket=[masked]");
    }
}
