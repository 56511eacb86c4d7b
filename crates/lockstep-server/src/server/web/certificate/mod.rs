//! The certificate that new handshakes get. Open connections do not notice when it changes.

mod files;
mod own;

use std::sync::{Arc, PoisonError, RwLock, Weak};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use files::Watched;
use own::Rotation;
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::kx_group::{SECP256R1, X25519};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::options::CertificateFiles;
use crate::ServerError;

const CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// It lacks P-384, which rustls would choose for every browser. That takes over a millisecond a handshake.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, and neither has the link")]
fn provider() -> CryptoProvider {
    CryptoProvider {
        kx_groups: vec![X25519, SECP256R1],
        ..rustls::crypto::ring::default_provider()
    }
}

#[derive(Debug, Clone)]
struct Current {
    key: Arc<CertifiedKey>,
    /// What a browser must pin, in hexadecimal. Empty for a certificate from files.
    hashes: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Certificates {
    current: RwLock<Current>,
    /// Only WebTransport can pin a certificate, so one that the relay has made is of no use on TCP.
    pub(super) is_from_files: bool,
}

impl Certificates {
    pub(super) fn hashes(&self) -> Vec<String> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).hashes.clone()
    }

    pub(super) fn tls_config(self: &Arc<Self>, protocol: &[u8]) -> rustls::ServerConfig {
        let mut config = rustls::ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .expect("ring has suites for the default versions")
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![protocol.into()];
        config
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner).key))
    }
}

/// Where the next certificate comes from.
pub(super) enum Source {
    Files(Watched),
    Own(Rotation),
}

impl Source {
    pub(super) fn open(
        files: Option<CertificateFiles>,
    ) -> Result<(Self, Arc<Certificates>), ServerError> {
        let is_from_files = files.is_some();
        let (source, current) = match files {
            Some(files) => Watched::open(files).map(|(it, current)| (Self::Files(it), current))?,
            None => {
                let rotation = Rotation::new(SystemTime::now())?;
                let current = rotation.current();
                (Self::Own(rotation), current)
            }
        };
        Ok((source, Arc::new(Certificates { current: RwLock::new(current), is_from_files })))
    }

    /// Starts a thread, since a read may hang. It ends once nothing uses the certificates.
    pub(super) fn keep_current(self, certificates: Weak<Certificates>) -> io::Result<()> {
        let thread = thread::Builder::new().name("lockstep-cert".into());
        thread.spawn(move || self.watch(&certificates)).map(drop)
    }

    fn watch(mut self, certificates: &Weak<Certificates>) {
        loop {
            thread::sleep(CHECK_INTERVAL);
            let Some(certificates) = certificates.upgrade() else { return };
            let news = match &mut self {
                Self::Files(files) => files.poll(),
                Self::Own(rotation) => rotation.poll(SystemTime::now()).map_err(ServerError::from),
            };
            match news {
                Ok(None) => {}
                Ok(Some(current)) => {
                    *certificates.current.write().unwrap_or_else(PoisonError::into_inner) = current;
                    tracing::info!("browsers get a new certificate");
                }
                Err(error) => tracing::warn!(%error, "browsers still get the earlier certificate"),
            }
        }
    }
}
