//! What an operator can choose about serving browsers.

use std::path::PathBuf;

/// How a [`Server`](crate::Server) serves browsers. The default takes every page, and makes its own
/// certificate for WebTransport.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct WebOptions {
    pub(super) certificate_files: Option<CertificateFiles>,
    pub(super) origins: Vec<String>,
    pub(super) trusted_proxies: Vec<String>,
}

#[derive(Debug, Clone)]
pub(super) struct CertificateFiles {
    pub(super) chain: PathBuf,
    pub(super) key: PathBuf,
}

impl WebOptions {
    /// Uses the certificate chain and the private key in these PEM files, for both carriers. They are read
    /// again every 2 s, and a new certificate drops nobody. Without them, the TCP port has no TLS.
    pub fn certificate_files(mut self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.certificate_files = Some(CertificateFiles { chain: chain.into(), key: key.into() });
        self
    }

    /// Takes pages from this origin, such as `https://game.example.com`. Once there is one, all the others
    /// are refused.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Believes the `X-Forwarded-For` of a proxy at this address or in this network, such as `10.0.0.0/8`.
    /// Otherwise all the proxy's browsers count as one address.
    pub fn trust_proxy(mut self, network: impl Into<String>) -> Self {
        self.trusted_proxies.push(network.into());
        self
    }

    pub(crate) fn has_certificate(&self) -> bool {
        self.certificate_files.is_some()
    }
}
