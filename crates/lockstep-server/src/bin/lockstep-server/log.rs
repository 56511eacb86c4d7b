//! Writes the log to standard error, through a queue and a separate thread. If standard error fails
//! or stalls, lines are lost but the relay runs on.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, Write};
use std::sync::mpsc;
use std::time::Duration;
use std::{panic, thread};

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::args::LogFormat;

/// Past this, new lines are lost. It has room for every match of a full relay to end at once.
const MAX_QUEUED_LINES: usize = 8192;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Dropping it waits a moment for the queue to be written.
pub(crate) struct Log {
    queue: NonBlocking,
    writer: Option<WorkerGuard>,
}

impl Log {
    pub(crate) fn start(format: LogFormat, level: LevelFilter) -> Self {
        let (queue, writer) = NonBlockingBuilder::default()
            .lossy(true)
            .buffered_lines_limit(MAX_QUEUED_LINES)
            .thread_name("lockstep-log")
            .finish(io::stderr());
        let lines = tracing_subscriber::fmt()
            .with_writer(queue.clone())
            .with_target(false)
            .with_max_level(level);
        // The crates for QUIC and HTTP would log junk, and what clients have written.
        let own = Targets::new().with_target("lockstep", level);
        match format {
            LogFormat::Text => lines.finish().with(own).init(),
            LogFormat::Json => lines.json().flatten_event(true).finish().with(own).init(),
        }
        // The default panic hook writes to standard error itself. If that is stalled, a crashed
        // relay would never exit, and so never be restarted.
        let panics = queue.clone();
        panic::set_hook(Box::new(move |panic| {
            enqueue(&panics, &panic.to_string());
            let backtrace = Backtrace::capture();
            if backtrace.status() == BacktraceStatus::Captured {
                enqueue(&panics, &backtrace.to_string());
            }
        }));
        Self { queue, writer: Some(writer) }
    }

    /// Writes a plain line, whatever the level and the format.
    pub(crate) fn print(&self, line: &str) {
        enqueue(&self.queue, line);
    }
}

fn enqueue(queue: &NonBlocking, line: &str) {
    let _ = queue.clone().write_all(format!("{line}\n").as_bytes());
}

impl Drop for Log {
    fn drop(&mut self) {
        // If the queue is full, dropping the guard prints to standard output, which may be the same
        // stalled pipe. So another thread drops it, and this one waits only for a while.
        let (writer, (done, flushed)) = (self.writer.take(), mpsc::channel::<()>());
        let _ = thread::Builder::new().spawn(|| drop((writer, done)));
        let _ = flushed.recv_timeout(FLUSH_TIMEOUT);
    }
}
