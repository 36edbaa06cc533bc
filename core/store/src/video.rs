//! A run's video: JPEG frames in a Matroska file. Video players open it, and it can be read while it grows.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::records::part_name;

pub const FILE_NAME: &str = "video.mkv";

/// A video of this size gets no more frames.
const MAX_BYTES: u64 = 256 << 20;

/// The id of Matroska's Cluster element. Each frame is in a cluster of its own.
const CLUSTER: &[u8] = b"\x1f\x43\xb6\x75";

/// The bytes before each frame's JPEG. This is constant, because every size and number is written in eight bytes.
const FRAME_HEADER_BYTES: usize = 42;

pub struct Video {
    file: File,
    folder: PathBuf,
}

/// Where a frame is in the file, and when it was captured.
#[derive(Serialize)]
pub struct Frame {
    /// Milliseconds since the start of the video.
    pub ms: u64,
    /// The byte offset of the JPEG.
    pub at: u64,
    pub size: u64,
}

impl Video {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let file = File::options()
            .append(true)
            .create_new(true)
            .mode(0o600)
            .open(folder.join(FILE_NAME))?;
        let mut video = Self { file, folder: folder.into() };
        video.append(&file_header()).map(|()| video)
    }

    pub fn add(&mut self, time: Duration, jpeg: &[u8]) -> io::Result<()> {
        // Track 1, no offset from the cluster's time, and a key frame.
        let block = element(b"\xa3", &[b"\x81\0\0\x80", jpeg]);
        self.append(&element(CLUSTER, &[&number(b"\xe7", time.as_millis() as u64), &block]))
    }

    /// If this fails, the video is truncated after its last complete frame and renamed to show that it is incomplete.
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let size = self.file.metadata()?.len();
        let written = if size > MAX_BYTES {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            self.file.write_all(bytes)
        };
        written.inspect_err(|_| {
            let _ = self.file.set_len(size);
            let _ = std::fs::rename(
                self.folder.join(FILE_NAME),
                self.folder.join(part_name(FILE_NAME)),
            );
        })
    }
}

fn open(folder: &Path) -> io::Result<File> {
    File::open(folder.join(FILE_NAME)).or_else(|_| File::open(folder.join(part_name(FILE_NAME))))
}

/// Removes a run's video, whether it is complete or not.
pub fn remove(folder: &Path) {
    for name in [FILE_NAME, &part_name(FILE_NAME)] {
        let _ = std::fs::remove_file(folder.join(name));
    }
}

/// The complete frames of a run's video.
pub fn frames(folder: &Path) -> io::Result<Vec<Frame>> {
    let file = open(folder)?;
    let end = file.metadata()?.len();
    let mut next = file_header().len() as u64;
    let mut frames = Vec::new();
    let mut header = [0; FRAME_HEADER_BYTES];
    while file.read_exact_at(&mut header, next).is_ok() && header.starts_with(CLUSTER) {
        let read = |at: usize| {
            header.iter().skip(at + 1).take(7).fold(0, |sum, byte| sum << 8 | u64::from(*byte))
        };
        let frame = Frame {
            ms: read(21),
            at: next + FRAME_HEADER_BYTES as u64,
            size: read(30).saturating_sub(4),
        };
        next = frame.at + frame.size;
        frames.extend((next <= end).then_some(frame));
    }
    Ok(frames)
}

pub fn read_frame(folder: &Path, at: u64, size: u32) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size.min(8 << 20) as usize];
    open(folder)?.read_exact_at(&mut bytes, at).map(|()| bytes)
}

fn file_header() -> Vec<u8> {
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
    fn frames_are_read_back_up_to_a_truncated_one() {
        let folder = tempfile::tempdir().unwrap();
        let mut video = Video::create(folder.path()).unwrap();
        for (ms, bytes) in [(0, "one"), (70_000, "second"), (70_001, "torn")] {
            video.add(Duration::from_millis(ms), bytes.as_bytes()).unwrap();
        }
        video.file.set_len(video.file.metadata().unwrap().len() - 1).unwrap();
        let read = |frame: &Frame| {
            (frame.ms, read_frame(folder.path(), frame.at, frame.size as u32).unwrap())
        };
        let all: Vec<_> = frames(folder.path()).unwrap().iter().map(read).collect();
        assert_eq!(all, [(0, b"one".to_vec()), (70_000, b"second".to_vec())]);
    }

    #[test]
    fn video_that_reaches_its_limit_is_marked_incomplete_and_still_plays() {
        let folder = tempfile::tempdir().unwrap();
        let mut video = Video::create(folder.path()).unwrap();
        video.add(Duration::ZERO, b"one").unwrap();
        video.file.set_len(MAX_BYTES + 1).unwrap();
        assert!(video.add(Duration::ZERO, b"two").is_err());
        assert!(!folder.path().join(FILE_NAME).exists());
        assert_eq!(frames(folder.path()).unwrap().len(), 1);
    }
}
