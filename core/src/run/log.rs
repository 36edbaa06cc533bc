//! Copies what a sandbox prints to the run's log, where no URL may stand whole.

use hb_policy::Keep;
use hb_records::mask_text;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

/// The caller bounds `output`, and so the length of a line.
pub(super) async fn copy_masked(
    output: impl AsyncRead + Unpin,
    mut log: impl AsyncWrite + Unpin,
) -> std::io::Result<()> {
    let (mut output, mut line) = (BufReader::new(output), Vec::new());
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
        let output =
            tokio::io::AsyncReadExt::chain(&b"one\nat https://a.test/?ti"[..], &b"cket=7"[..]);
        let mut log = Vec::new();
        copy_masked(output, &mut log).await.unwrap();
        assert_eq!(log, b"one\nat https://a.test/?ticket=[masked]");
    }
}
