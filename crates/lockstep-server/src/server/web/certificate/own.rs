//! The certificates that a relay makes for itself. A browser takes one by its hash, if it is not RSA and
//! lasts at most 14 days.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::CertifiedKey;
use sha2::{Digest, Sha256};

use super::{Current, provider};

const DAY: u64 = 24 * 60 * 60;
/// How long each is used.
const TERM: Duration = Duration::from_secs(5 * DAY);
/// It is valid for this long before and after, for browsers whose clocks are wrong.
const MARGIN: Duration = Duration::from_secs(4 * DAY);
/// A clock that is set back by less than this changes nothing.
const MAX_STEP_BACK: Duration = Duration::from_secs(DAY);
const _: () = assert!(TERM.as_secs() + 2 * MARGIN.as_secs() <= 14 * DAY);

/// The next certificate's hash is published for a whole term before it is used, so a browser that has
/// just asked for the hashes is not caught out by the change.
pub(in crate::server::web) struct Rotation {
    since: SystemTime,
    in_use: Arc<CertifiedKey>,
    next: Arc<CertifiedKey>,
}

impl Rotation {
    pub(super) fn new(now: SystemTime) -> io::Result<Self> {
        Ok(Self { since: now, in_use: make(now)?, next: make(now + TERM)? })
    }

    pub(super) fn current(&self) -> Current {
        let hash = |it: &Arc<CertifiedKey>| hex::encode(Sha256::digest(&it.cert[0]));
        Current {
            key: Arc::clone(&self.in_use),
            hashes: vec![hash(&self.in_use), hash(&self.next)],
        }
    }

    /// The new certificate, if it is time for one.
    pub(super) fn poll(&mut self, now: SystemTime) -> io::Result<Option<Current>> {
        let end = self.since + TERM;
        if (self.since - MAX_STEP_BACK..end).contains(&now) {
            return Ok(None);
        }
        *self = if (end..end + TERM).contains(&now) {
            Self { since: end, in_use: Arc::clone(&self.next), next: make(end + TERM)? }
        } else {
            // The machine has slept, or its clock has been set.
            Self::new(now)?
        };
        Ok(Some(self.current()))
    }
}

/// A certificate for the term that begins at `start`.
fn make(start: SystemTime) -> io::Result<Arc<CertifiedKey>> {
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(io::Error::other)?;
    let mut params = CertificateParams::new(["localhost".into()]).map_err(io::Error::other)?;
    (params.not_before, params.not_after) =
        ((start - MARGIN).into(), (start + TERM + MARGIN).into());
    let chain = vec![params.self_signed(&key).map_err(io::Error::other)?.into()];
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    CertifiedKey::from_der(chain, key, &provider()).map(Arc::new).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use rustls::RootCertStore;
    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::UnixTime;

    use super::*;

    /// Whether a browser that has been given `hashes` takes the certificate at this time.
    fn is_taken(current: &Current, hashes: &[String], now: SystemTime) -> bool {
        let (certificate, mut roots) = (&current.key.cert[0], RootCertStore::empty());
        roots.add(certificate.clone()).unwrap();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider().into());
        let now = UnixTime::since_unix_epoch(now.duration_since(SystemTime::UNIX_EPOCH).unwrap());
        let name = "localhost".try_into().unwrap();
        verifier.build().unwrap().verify_server_cert(certificate, &[], &name, &[], now).is_ok()
            && hashes.contains(&hex::encode(Sha256::digest(certificate)))
    }

    fn day(day: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs((20_000 + day) * DAY)
    }

    #[test]
    fn the_hashes_of_yesterday_open_the_certificate_of_today_for_months() {
        let (mut rotation, mut changes) = (Rotation::new(day(0)).unwrap(), 0);
        let first = rotation.current().hashes;
        for today in 1..=100 {
            let yesterdays = rotation.current().hashes;
            changes += u32::from(rotation.poll(day(today)).unwrap().is_some());
            for clock in [day(today) - MARGIN, day(today), day(today) + MARGIN] {
                assert!(is_taken(&rotation.current(), &yesterdays, clock), "day {today}");
            }
        }
        assert_eq!(changes, 20);
        assert!(!is_taken(&rotation.current(), &first, day(100)));
    }

    #[test]
    fn a_clock_that_jumps_either_way_gets_a_valid_certificate() {
        let mut rotation = Rotation::new(day(100)).unwrap();
        for now in [day(200), day(50)] {
            let current = rotation.poll(now).unwrap().unwrap();
            assert!(is_taken(&current, &current.hashes, now));
        }
    }
}
