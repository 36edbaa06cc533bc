//! A run's video: JPEG frames in Matroska, which players open and which can be read while it grows.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

pub(crate) const FILE_NAME: &str = "video.mkv";

/// The name of a video that ends before its run did, at its limit or on a full disk.
pub(crate) const PART_NAME: &str = "video.mkv.part";

/// Past this, a video gets no more frames.
const MAX_BYTES: u64 = 256 << 20;

const CLUSTER: &[u8] = b"\x1f\x43\xb6\x75";

/// Every size and number takes eight bytes, so each frame has this many before it.
const FRAME_HEAD: usize = 42;

pub(crate) struct Video {
    file: File,
    folder: PathBuf,
}

/// Where a frame lies in the file, and when it was seen.
#[derive(Serialize)]
pub(crate) struct Frame {
    ms: u64,
    at: u64,
    size: u64,
}

impl Video {
    pub(crate) fn create(folder: &Path) -> io::Result<Self> {
        let file = File::options()
            .append(true)
            .create_new(true)
            .mode(0o600)
            .open(folder.join(FILE_NAME))?;
        let mut video = Self { file, folder: folder.into() };
        video.append(&head()).map(|()| video)
    }

    pub(crate) fn add(&mut self, time: Duration, jpeg: &[u8]) -> io::Result<()> {
        // Track 1, no offset from the cluster's time, and a key frame.
        let block = element(b"\xa3", &[b"\x81\0\0\x80", jpeg]);
        self.append(&element(CLUSTER, &[&number(b"\xe7", time.as_millis() as u64), &block]))
    }

    /// After a failure, the video ends with its last whole frame, and is marked as a part.
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let size = self.file.metadata()?.len();
        let written = if size > MAX_BYTES {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            self.file.write_all(bytes)
        };
        written.inspect_err(|_| {
            let _ = self.file.set_len(size);
            let _ = std::fs::rename(self.folder.join(FILE_NAME), self.folder.join(PART_NAME));
        })
    }
}

fn open(folder: &Path) -> io::Result<File> {
    File::open(folder.join(FILE_NAME)).or_else(|_| File::open(folder.join(PART_NAME)))
}

/// The frames that are whole.
pub(crate) fn frames(folder: &Path) -> io::Result<Vec<Frame>> {
    let file = open(folder)?;
    let (end, mut next, mut frames) = (file.metadata()?.len(), head().len() as u64, Vec::new());
    let mut head = [0; FRAME_HEAD];
    while file.read_exact_at(&mut head, next).is_ok() && head.starts_with(CLUSTER) {
        let read = |at: usize| {
            head.iter().skip(at + 1).take(7).fold(0, |sum, byte| sum << 8 | u64::from(*byte))
        };
        let frame =
            Frame { ms: read(21), at: next + FRAME_HEAD as u64, size: read(30).saturating_sub(4) };
        next = frame.at + frame.size;
        frames.extend((next <= end).then_some(frame));
    }
    Ok(frames)
}

pub(crate) fn read_frame(folder: &Path, at: u64, size: u32) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size.min(8 << 20) as usize];
    open(folder)?.read_exact_at(&mut bytes, at).map(|()| bytes)
}

fn head() -> Vec<u8> {
    let kind = element(b"\x1a\x45\xdf\xa3", &[&element(b"\x42\x82", &[b"matroska"])]);
    let segment_of_unknown_size = b"\x18\x53\x80\x67\x01\xff\xff\xff\xff\xff\xff\xff".to_vec();
    let in_milliseconds = number(b"\x2a\xd7\xb1", 1_000_000);
    let [muxer, writer] = [b"\x4d\x80", b"\x57\x41"].map(|id| element(id, &[b"hb"]));
    let info = element(b"\x15\x49\xa9\x66", &[&in_milliseconds, &muxer, &writer]);
    let [track, uid, is_video] = [&b"\xd7"[..], b"\x73\xc5", b"\x83"].map(|id| number(id, 1));
    let codec = element(b"\x86", &[b"V_MJPEG"]);
    let size = element(b"\xe0", &[&number(b"\xb0", 1280), &number(b"\xba", 720)]);
    let entry = element(b"\xae", &[&track, &uid, &is_video, &codec, &size]);
    [kind, segment_of_unknown_size, info, element(b"\x16\x54\xae\x6b", &[&entry])].concat()
}

fn element(id: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    [id, &(1 << 56 | content.len() as u64).to_be_bytes(), &content].concat()
}

fn number(id: &[u8], value: u64) -> Vec<u8> {
    element(id, &[&value.to_be_bytes()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_read_back_up_to_one_that_is_torn() {
        let folder = tempfile::tempdir().unwrap();
        let mut video = Video::create(folder.path()).unwrap();
        for (ms, bytes) in [(0, "one"), (70_000, "second"), (70_001, "torn")] {
            video.add(Duration::from_millis(ms), bytes.as_bytes()).unwrap();
        }
        video.file.set_len(video.file.metadata().unwrap().len() - 1).unwrap();
        let read = |it: &Frame| (it.ms, read_frame(folder.path(), it.at, it.size as u32).unwrap());
        let all: Vec<_> = frames(folder.path()).unwrap().iter().map(read).collect();
        assert_eq!(all, [(0, b"one".to_vec()), (70_000, b"second".to_vec())]);
    }

    #[test]
    fn video_that_reaches_its_limit_is_a_part_and_still_plays() {
        let folder = tempfile::tempdir().unwrap();
        let mut video = Video::create(folder.path()).unwrap();
        video.add(Duration::ZERO, b"one").unwrap();
        video.file.set_len(MAX_BYTES + 1).unwrap();
        assert!(video.add(Duration::ZERO, b"two").is_err());
        assert!(!folder.path().join(FILE_NAME).exists());
        assert_eq!(frames(folder.path()).unwrap().len(), 1);
    }
}
