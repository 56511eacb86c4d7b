//! An open WebSocket, with one datagram in each binary message.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::Web;
use super::admission::Permit;
use super::pipes::Outlet;
use crate::MAX_DATAGRAM_BYTES;
use crate::server::gateway::WebCounts;

const MAX_QUEUED_DATAGRAMS: usize = 256;
/// By now the link has sent a datagram's bytes again.
const MAX_AGE: Duration = Duration::from_millis(250);
/// The library's own buffers, which would be 128 KiB each.
const BUFFER_BYTES: usize = 4 << 10;

/// Runs until either side closes, or the browser sends what is no datagram.
pub(super) async fn carry(web: Arc<Web>, stream: Upgraded, real: SocketAddr, _permit: Permit) {
    let config = WebSocketConfig::default()
        .read_buffer_size(BUFFER_BYTES)
        .write_buffer_size(BUFFER_BYTES)
        .max_write_buffer_size(4 * BUFFER_BYTES)
        .max_message_size(Some(MAX_DATAGRAM_BYTES))
        .max_frame_size(Some(MAX_DATAGRAM_BYTES));
    let socket = WebSocketStream::from_raw_socket(TokioIo::new(stream), Role::Server, Some(config));
    let (mut sink, mut messages) = socket.await.split();
    let queue = Arc::new(Queue::new(Arc::clone(&web.counts)));
    let pipe = web.pipes.open(real, Outlet::WebSocket(Arc::clone(&queue)));
    let receive = async {
        while let Some(Ok(message)) = messages.next().await {
            match message {
                Message::Binary(datagram) => pipe.deliver(&datagram).await,
                Message::Text(_) => break,
                _ => tokio::task::coop::consume_budget().await,
            }
        }
    };
    let send = async {
        loop {
            queue.filled.notified().await;
            while let Some(datagram) = queue.pop(Instant::now()) {
                sink.feed(Message::binary(datagram)).await?;
            }
            sink.flush().await?;
        }
    };
    tokio::select! {
        () = receive => {}
        Err::<(), Error>(_) = send => {}
        () = pipe.unused_for(web.timeout) => {}
    }
}

/// The datagrams that wait for a WebSocket, oldest first.
#[derive(Debug)]
pub(super) struct Queue {
    datagrams: Mutex<VecDeque<(Instant, Vec<u8>)>>,
    filled: Notify,
    counts: Arc<WebCounts>,
}

impl Queue {
    fn new(counts: Arc<WebCounts>) -> Self {
        Self { datagrams: Mutex::default(), filled: Notify::new(), counts }
    }

    pub(super) fn push(&self, now: Instant, datagram: Vec<u8>) {
        self.fresh(now, MAX_QUEUED_DATAGRAMS - 1).push_back((now, datagram));
        self.filled.notify_one();
    }

    fn pop(&self, now: Instant) -> Option<Vec<u8>> {
        self.fresh(now, MAX_QUEUED_DATAGRAMS).pop_front().map(|(_, datagram)| datagram)
    }

    /// The queue, with none that is stale and no more than `max`.
    fn fresh(&self, now: Instant, max: usize) -> MutexGuard<'_, VecDeque<(Instant, Vec<u8>)>> {
        let mut datagrams = self.datagrams.lock().unwrap_or_else(PoisonError::into_inner);
        while datagrams.len() > max || datagrams.front().is_some_and(|it| it.0 + MAX_AGE < now) {
            datagrams.pop_front();
            self.counts.datagrams_stale.fetch_add(1, Ordering::Relaxed);
        }
        datagrams
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_keeps_only_the_newest_datagrams_and_none_that_is_stale() {
        let (queue, start) = (Queue::new(Arc::default()), Instant::now());
        (0..1000_u16).for_each(|number| queue.push(start, number.to_be_bytes().into()));
        assert_eq!(queue.pop(start + MAX_AGE), Some(744_u16.to_be_bytes().into()));

        queue.push(start + MAX_AGE, b"new".into());
        let later = start + MAX_AGE * 2;
        assert_eq!((queue.pop(later), queue.pop(later)), (Some(b"new".into()), None));
        assert_eq!(queue.counts.datagrams_stale.load(Ordering::Relaxed), 999);
    }
}
