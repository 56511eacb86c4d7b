//! Reads standard input on a thread of its own, so that the match never waits for a line.

use std::io::{self, BufRead, Read};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Instant;

use super::order::MAX_ORDER_BYTES;

/// Past this many lines that the bot has yet to take, the writer has to wait.
const MAX_WAITING_LINES: usize = 64;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// A line that is not blank, without the space around it.
#[derive(Debug)]
pub(super) struct Typed {
    pub(super) text: String,
    /// It had more than [`MAX_ORDER_BYTES`], and `text` is only its start.
    pub(super) is_cut: bool,
    pub(super) at: Instant,
}

/// The lines, until the input ends or fails.
pub(super) fn lines() -> io::Result<Receiver<Typed>> {
    let (sender, lines) = mpsc::sync_channel(MAX_WAITING_LINES);
    std::thread::Builder::new().name("stdin".into()).spawn(move || pass_on(&sender))?;
    Ok(lines)
}

fn pass_on(sender: &SyncSender<Typed>) -> io::Result<()> {
    let mut input = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_ORDER_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        let is_cut = line.len() > MAX_ORDER_BYTES && !line.ends_with(b"\n");
        if is_cut {
            input.skip_until(b'\n')?;
        }
        let line = String::from_utf8_lossy(&line);
        let text = line.trim_start_matches(BYTE_ORDER_MARK).trim().to_owned();
        if !text.is_empty() && sender.send(Typed { text, is_cut, at: Instant::now() }).is_err() {
            return Ok(());
        }
    }
}
