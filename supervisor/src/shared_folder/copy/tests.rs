//! A guest that lies about its changes.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::time::SystemTime;

use hb_guest::folders::{Content, Entry};
use hb_guest::message;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

use super::*;
use crate::spec::{Mount, Source, User};

/// `work` is shown as `/w`. It has a hidden file, a hidden folder, a read-only one, and a link to `outside`.
fn prepare(top: &Path) -> Copies {
    for folder in ["work/hooks", "work/keys", "outside", "state"] {
        fs::create_dir_all(top.join(folder)).unwrap();
    }
    for file in ["work/plain", "work/.env", "work/keys/key", "work/hooks/hook", "outside/file"] {
        let is_hidden = !["work/plain", "work/hooks/hook"].contains(&file);
        fs::write(top.join(file), if is_hidden { "SECRET" } else { "old" }).unwrap();
    }
    fs::write(top.join("state/empty"), "").unwrap();
    symlink("../outside", top.join("work/way-out")).unwrap();
    symlink("hooks", top.join("work/pinned")).unwrap();
    let share = Share {
        source: top.join("work"),
        target: "/w".into(),
        aliases: Vec::new(),
        access: Access::Writable,
        overlays: vec![
            Mount::read_only(&top.join("state/empty"), "/w/.env"),
            Mount::read_only(&top.join("work/hooks"), "/w/hooks"),
            Mount::new("/w/keys", Source::EmptyFolder),
        ],
        pinned_links: vec!["/w/pinned".into()],
    };
    let owner = top.metadata().unwrap();
    let view = View::new(&[share], User { uid: owner.uid(), gid: owner.gid() });
    Copies(Arc::new(Inner {
        listed: send::list(&view).into_iter().map(|(path, _)| path).collect(),
        view,
        max_returned_bytes: 1000,
        state_folder: top.join("state"),
        set_aside: top.join("state/aside"),
        progress: Mutex::default(),
    }))
}

fn file(size: u64) -> Content {
    Content::File { mode: 0o6777, size, modified: SystemTime::now() }
}

/// Returns all that the guest was sent.
async fn exchange(copies: Copies, changes: Vec<(&str, Content)>, ends: bool) -> String {
    let (ours, mut guest) = duplex(1 << 20);
    let ours = copies.send(ours).await.unwrap();
    for (path, content) in changes {
        let size = if let Content::File { size, .. } = content { size } else { 0 };
        message::send(&mut guest, &Entry::At(path.into(), content)).await.unwrap();
        guest.write_all(&vec![b'x'; size as usize]).await.unwrap();
    }
    if ends {
        message::send(&mut guest, &Entry::End).await.unwrap();
    }
    guest.shutdown().await.unwrap();
    let _ = copies.receive(ours).await;
    let _ = fs::remove_dir_all(&copies.0.set_aside);
    let _ = copies.apply().await;
    let mut got = Vec::new();
    guest.read_to_end(&mut got).await.unwrap();
    String::from_utf8_lossy(&got).into()
}

fn describe(top: &Path) -> String {
    let find = "find work outside -printf '%p %y %m %l\\n' -type f -exec cat {} ';'";
    let output = std::process::Command::new("sh").args(["-c", find]).current_dir(top).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[tokio::test]
async fn nothing_hidden_is_sent_and_nothing_protected_or_outside_is_changed() {
    let link = |destination: &str| Content::Link(destination.into());
    let folder = || Content::Folder { mode: 0o755 };
    let temporary = tempfile::tempdir().unwrap();
    let top = temporary.path().canonicalize().unwrap();
    let copies = prepare(&top);
    fs::write(top.join("work/later"), "not sent").unwrap();
    let before = describe(&top);
    let absolute = top.join("outside/new");
    let attempts = [
        vec![
            ("/w/.env", file(1)),
            ("/w/hooks/hook", file(1)),
            ("/w/hooks/new", file(1)),
            ("/w/keys/key", file(1)),
        ],
        vec![
            ("/w/.env", Content::Removed),
            ("/w/hooks/hook", Content::Removed),
            ("/w/keys/key", Content::Removed),
        ],
        vec![
            ("/w/hooks", link("plain")),
            ("/w/pinned", link("plain")),
            ("/w/pinned/hook", file(1)),
            ("/w", file(1)),
        ],
        vec![
            ("/w/later", Content::Removed),
            ("/w/way-out/file", Content::Removed),
            ("/w/way-out/new", file(1)),
        ],
        vec![
            ("/w/later", file(1)),
            ("/w/..", folder()),
            ("/w/../outside", folder()),
            ("/w/../outside/new", file(1)),
            ("/w/./hooks//hook", file(1)),
        ],
        vec![(absolute.to_str().unwrap(), file(1))],
        vec![("w/new", file(1))],
        vec![("/w/new", file(1)), ("/w/never/declared", file(1))],
        vec![("/w/f", link(&format!("/proc/self/root{}/work/plain", top.display())))],
        vec![
            ("/w/a", link("../outside")),
            ("/w/b", link("/etc")),
            ("/w/c", link("way-out/../outside")),
        ],
        vec![("/w/d", link("way-out/file")), ("/w/e", link("/w/way-out"))],
        vec![("/w/plain", link("..")), ("/w/huge", file(1001))],
    ];
    for attempt in attempts {
        let shown = format!("{attempt:?}");
        let sent = exchange(copies.clone(), attempt, true).await;
        assert!(sent.contains("old") && !sent.contains("SECRET"));
        assert_eq!(describe(&top), before, "{shown}");
    }
    exchange(copies.clone(), vec![("/w/plain", file(1)), ("/w/new", file(1))], false).await;
    assert_eq!(describe(&top), before, "changes that were cut off");

    exchange(copies, vec![("/w/plain", file(2))], true).await;
    assert!(describe(&top).contains("work/plain f 755 \nxx"));
}

#[tokio::test]
async fn link_is_judged_with_the_others_and_a_loop_of_them_ends() {
    let temporary = tempfile::tempdir().unwrap();
    let top = temporary.path().canonicalize().unwrap();
    let growing = format!("loop{}", "/a".repeat(2000));
    let links =
        [("/w/a", "z/way-out/file"), ("/w/loop", &growing), ("/w/m", "loop"), ("/w/z", ".")];
    let links = links.map(|(path, destination)| (path, Content::Link(destination.into())));
    exchange(prepare(&top), links.into(), true).await;
    let is_there = |name| top.join("work").join(name).is_symlink();
    assert_eq!(["a", "loop", "m", "z"].map(is_there), [false, false, false, true]);
}

#[tokio::test]
async fn path_that_is_too_long_to_set_aside_whole_stops_nothing() {
    let temporary = tempfile::tempdir().unwrap();
    let top = temporary.path().canonicalize().unwrap();
    let nested =
        (1..=20).map(|depth| format!("/w{}", format!("/{}", "d".repeat(203)).repeat(depth)));
    let folders: Vec<_> = nested.collect();
    let deepest = format!("{}/file", folders[19]);
    let mut changes: Vec<_> =
        folders.iter().map(|path| (path.as_str(), Content::Folder { mode: 0o755 })).collect();
    changes.extend([(deepest.as_str(), file(1)), ("/w/plain", file(2))]);
    exchange(prepare(&top), changes, true).await;
    assert_eq!(fs::read(top.join("work/plain")).unwrap(), b"xx");
}

#[tokio::test(start_paused = true)]
async fn guest_earns_no_time_by_announcing_a_large_file() {
    let (ours, mut guest) = duplex(4096);
    message::send(&mut guest, &Entry::At("/w/new".into(), file(1 << 30))).await.unwrap();
    let began = tokio::time::Instant::now();
    let received = receive::receive(ours, &["/w".into()], &std::env::temp_dir(), u64::MAX).await;
    assert_eq!(received.err().unwrap().kind(), io::ErrorKind::TimedOut);
    assert_eq!(began.elapsed().as_secs(), 120);
}
