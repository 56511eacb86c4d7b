//! What a client makes of a transport that knows why nothing gets through.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use lockstep_client::{Client, Entry, Error, Options, Transport};
use lockstep_tests::Tally;

struct Blocked {
    now_ms: Arc<AtomicU64>,
    kind: Option<ErrorKind>,
}

impl Transport for Blocked {
    fn now(&self) -> Duration {
        Duration::from_millis(self.now_ms.load(Ordering::Relaxed))
    }

    fn send(&mut self, _: &[u8]) {}

    fn receive(&mut self, _: &mut [u8]) -> Option<usize> {
        None
    }

    fn unreachable_cause(&self) -> Option<io::Error> {
        self.kind.map(|kind| io::Error::new(kind, "the cause"))
    }
}

/// The error that a client ends with, and when.
fn end_of(kind: Option<ErrorKind>) -> (Error, u64) {
    let now_ms = Arc::<AtomicU64>::default();
    // The testkit's wrapper has to pass the error on.
    let blocked = Box::new(Blocked { now_ms: now_ms.clone(), kind });
    let transport = lockstep_testkit::Impaired::new(blocked, Default::default(), 0);
    let mut client =
        Client::<Tally>::with_transport(transport, Entry::Join("key"), Options::default()).unwrap();
    let end = (0..20_000).step_by(100).find_map(|ms| {
        now_ms.store(ms, Ordering::Relaxed);
        Some((client.poll().err()?, ms))
    });
    end.unwrap()
}

#[test]
fn its_error_ends_the_client_at_the_timeout_or_at_once_if_it_is_final() {
    assert!(matches!(end_of(None), (Error::Unreachable, 10_000)));
    for (kind, ms) in [
        (ErrorKind::NotConnected, 10_000),
        (ErrorKind::PermissionDenied, 0),
        (ErrorKind::InvalidInput, 0),
    ] {
        let (error, ended_ms) = end_of(Some(kind));
        assert!(matches!(&error, Error::Io(error) if error.kind() == kind));
        assert_eq!((error.to_string().as_str(), ended_ms), ("the cause", ms));
    }
}
