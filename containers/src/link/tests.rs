//! Tests two correct ends together, and one end against protocol violations.

use tokio::io::duplex;

use super::frame::Frame;
use super::stream_state::{INITIAL_WINDOW, MAX_WINDOW};
use super::*;

fn pair() -> (Link, Inbound) {
    let ((to_guest, from_supervisor), (to_supervisor, from_guest)) = (duplex(4096), duplex(4096));
    let (_, inbound, supervisor) = Link::new(from_guest, to_guest, Side::Supervisor);
    let (guest, _, running) = Link::new(from_supervisor, to_supervisor, Side::Guest);
    tokio::spawn(supervisor);
    tokio::spawn(running);
    (guest, inbound)
}

#[tokio::test]
async fn stream_that_was_cut_reads_as_its_bytes_and_then_an_error() {
    let (guest, mut inbound) = pair();
    for is_whole in [true, false] {
        let mut stream = guest.open(Purpose::Direct(443)).await.unwrap();
        stream.write_all(b"some").await.unwrap();
        if is_whole {
            stream.shutdown().await.unwrap();
        }
        drop(stream);
        let ((purpose, mut far), mut got) = (inbound.recv().await.unwrap(), Vec::new());
        assert_eq!(far.read_to_end(&mut got).await.is_ok(), is_whole);
        assert_eq!((purpose, got.as_slice()), (Purpose::Direct(443), b"some".as_slice()));
        assert!(far.write_all(&[0; 2 * INITIAL_WINDOW]).await.is_err());
    }
}

#[tokio::test]
async fn more_streams_than_the_limit_wait_their_turn_beside_a_stalled_one() {
    let (guest, mut inbound) = pair();
    let mut stalled = guest.open(Purpose::Proxy).await.unwrap();
    tokio::spawn(async move { stalled.write_all(&vec![0; 8 << 20]).await });
    let _unread = inbound.recv().await.unwrap();
    tokio::spawn(async move {
        while let Some((_, stream)) = inbound.recv().await {
            tokio::spawn(async move {
                let (mut from, mut to) = tokio::io::split(stream);
                tokio::io::copy(&mut from, &mut to).await.and(to.shutdown().await)
            });
        }
    });
    let mut echoes = tokio::task::JoinSet::new();
    for n in 0..2 * MAX_STREAMS {
        let guest = guest.clone();
        echoes.spawn(async move {
            let sent = n.to_string().repeat(if n % 512 == 0 { 1 << 20 } else { 10 });
            let (mut from, mut to) = tokio::io::split(guest.open(Purpose::Proxy).await.unwrap());
            let mut got = String::new();
            let sending = async { to.write_all(sent.as_bytes()).await.and(to.shutdown().await) };
            tokio::try_join!(sending, from.read_to_string(&mut got)).unwrap();
            got == sent
        });
    }
    assert!(echoes.join_all().await.into_iter().all(|is_same| is_same));
}

/// Passes bytes on 25 ms after they came.
fn delayed(mut from: tokio::io::DuplexStream) -> tokio::io::DuplexStream {
    let (mut to, far) = duplex(64 << 20);
    let (sender, mut queue) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut bytes = Vec::with_capacity(1 << 20);
        while let Ok(1..) = from.read_buf(&mut bytes).await {
            let due = tokio::time::Instant::now() + Duration::from_millis(25);
            let _ = sender.send((due, bytes.clone()));
            bytes.clear();
        }
    });
    tokio::spawn(async move {
        while let Some((due, bytes)) = queue.recv().await {
            tokio::time::sleep_until(due).await;
            let _ = to.write_all(&bytes).await;
        }
    });
    far
}

#[tokio::test(start_paused = true)]
async fn long_transfer_takes_few_round_trips() {
    let ((to_guest, from_supervisor), (to_supervisor, from_guest)) =
        (duplex(1 << 20), duplex(1 << 20));
    let (_, mut inbound, supervisor) = Link::new(delayed(from_guest), to_guest, Side::Supervisor);
    let (guest, _, running) = Link::new(delayed(from_supervisor), to_supervisor, Side::Guest);
    tokio::spawn(async { tokio::join!(supervisor, running) });
    let began = tokio::time::Instant::now();
    let mut stream = guest.open(Purpose::Proxy).await.unwrap();
    tokio::spawn(async move {
        stream.write_all(&vec![0; 128 << 20]).await.and(stream.shutdown().await)
    });
    let mut far = inbound.recv().await.unwrap().1;
    assert_eq!(tokio::io::copy(&mut far, &mut tokio::io::sink()).await.unwrap(), 128 << 20);
    // This clock moves only by the delays.
    assert!(began.elapsed() < Duration::from_secs(2), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn silence_ends_a_far_link_during_a_blocked_write_but_idleness_does_not() {
    let (guest, mut inbound) = pair();
    let _stream = guest.open(Purpose::Proxy).await.unwrap();
    let supervisor = inbound.recv().await.unwrap().1.link.clone();
    let either = async {
        tokio::select! {
            () = guest.until_silent(Distance::Far) => {}
            () = supervisor.until_silent(Distance::Far) => {}
        }
    };
    assert!(tokio::time::timeout(Duration::from_secs(600), either).await.is_err());

    let ((to_nobody, _unread), (_silent, from_nobody)) = (duplex(4), duplex(4));
    let (link, _, running) = Link::new(from_nobody, to_nobody, Side::Guest);
    tokio::spawn(running);
    let began = tokio::time::Instant::now();
    link.until_silent(Distance::Far).await;
    assert_eq!(began.elapsed().as_secs(), u64::from(MAX_SILENT_SECONDS));
}

#[test]
fn each_protocol_violation_is_detected() {
    let open = |id| Frame::Open(Purpose::Proxy).header(id).to_vec();
    let after_open = |frames: &[Frame]| {
        open(1).into_iter().chain(frames.iter().flat_map(|frame| frame.header(1))).collect()
    };
    for (bytes, said) in [
        (b"plain text".to_vec(), "cannot be read"),
        (after_open(&[Frame::Data(1 << 30)]), "cannot be read"),
        (Frame::End.header(1).to_vec(), "not open"),
        (open(2), "only the other end may open"),
        (Frame::Open(Purpose::Exec).header(1).to_vec(), "only the other end may open"),
        (open(1).repeat(2), "twice"),
        ((0..=MAX_STREAMS as u32).flat_map(|n| open(2 * n + 1)).collect(), "too many"),
        (after_open(&[Frame::Data(INITIAL_WINDOW + 1)]), "more than its credit"),
        (after_open(&[Frame::Credit(MAX_WINDOW)]), "gave more credit"),
        (after_open(&[Frame::End, Frame::Data(1)]), "after the end"),
        (after_open(&[Frame::Drop, Frame::End]), "dropped"),
    ] {
        let violation = Multiplexer::new(Side::Supervisor).receive(&bytes).unwrap_err();
        assert!(violation.contains(said), "{violation}, not {said}");
    }
}

#[test]
fn end_that_never_reads_cannot_pile_up_answers() {
    let mut multiplexer = Multiplexer::new(Side::Supervisor);
    let open_and_drop = [Frame::Open(Purpose::Proxy).header(1), Frame::Drop.header(1)].concat();
    let violation = (0..1 << 20).find_map(|_| {
        let violation = multiplexer.receive(&open_and_drop).err();
        multiplexer.drop_stream(1);
        violation
    });
    assert_eq!(violation, Some("it writes, but does not read"));
}
