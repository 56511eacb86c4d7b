//! Reads whole files, each within a size limit. A path may be a device or a pipe that never ends.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use lockstep_proto::replay::{Replay, ReplayError};

/// The most that a key, a secret, a token or a config may have. None comes near it.
const MAX_SETTING_BYTES: u64 = 1 << 20;
/// The most that a replay may have. It is read whole, and takes about twice its size in memory.
const MAX_REPLAY_BYTES: u64 = 512 << 20;
/// Enough of a file's start to tell whether it is a replay.
const REPLAY_START_BYTES: u64 = 16;

/// Reads a key, a secret, a token or a config.
///
/// # Errors
/// If the file cannot be read, is above the limit, or is not UTF-8.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    read_rest(open(path, MAX_SETTING_BYTES)?, &mut bytes, MAX_SETTING_BYTES)?;
    String::from_utf8(bytes).map_err(|_| {
        io::Error::new(ErrorKind::InvalidData, "the file is not UTF-8; save it with that encoding")
    })
}

/// Reads the bytes for [`Replay::parse`]. Of a file that is no replay it reads only the start, which
/// is enough for `parse` to say so.
///
/// # Errors
/// If the file cannot be read, or is above the limit.
pub fn read_replay(path: &Path) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (open(path, MAX_REPLAY_BYTES)?, Vec::new());
    (&file).take(REPLAY_START_BYTES).read_to_end(&mut bytes)?;
    if !matches!(Replay::parse(&bytes), Err(ReplayError::NotAReplay)) {
        read_rest(file, &mut bytes, MAX_REPLAY_BYTES)?;
    }
    Ok(bytes)
}

fn open(path: &Path, max_bytes: u64) -> io::Result<File> {
    let file = File::open(path)?;
    check_size(file.metadata()?.len(), max_bytes)?;
    Ok(file)
}

/// A device or a pipe gives its size as 0, so the limit is also kept while reading.
fn read_rest(file: File, bytes: &mut Vec<u8>, max_bytes: u64) -> io::Result<()> {
    file.take(max_bytes + 1 - bytes.len() as u64).read_to_end(bytes)?;
    check_size(bytes.len() as u64, max_bytes)
}

fn check_size(bytes: u64, max_bytes: u64) -> io::Result<()> {
    if bytes <= max_bytes {
        return Ok(());
    }
    let mebibytes = max_bytes >> 20;
    let cause = format!("it is larger than the limit of {mebibytes} MiB ({max_bytes} bytes)");
    Err(io::Error::new(ErrorKind::FileTooLarge, cause))
}
