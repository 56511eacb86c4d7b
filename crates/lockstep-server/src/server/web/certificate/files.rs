//! A certificate from files, which may be replaced at any time.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::{CertificateFiles, Current, provider};
use crate::ServerError;
use crate::server::files::read_text;

/// It has no `Debug`, which would show the key.
pub(in crate::server::web) struct Watched {
    files: CertificateFiles,
    /// The texts when they were last read; none if that failed.
    seen: Option<[String; 2]>,
}

impl Watched {
    pub(super) fn open(files: CertificateFiles) -> Result<(Self, Current), ServerError> {
        let texts = read(&files)?;
        let current = parse(&files, &texts)?;
        Ok((Self { files, seen: Some(texts) }, current))
    }

    /// The new certificate, if the files have changed. An error is given once. A chain that is replaced
    /// before its key gives one, and is taken when the key follows.
    pub(super) fn poll(&mut self) -> Result<Option<Current>, ServerError> {
        let texts = read(&self.files);
        if self.seen.as_ref() == texts.as_ref().ok() {
            return Ok(None);
        }
        self.seen = texts.as_ref().ok().cloned();
        parse(&self.files, &texts?).map(Some)
    }
}

fn read(files: &CertificateFiles) -> Result<[String; 2], ServerError> {
    let read = |path: &Path| {
        read_text(path).map_err(|cause| ServerError::Certificate { path: path.into(), cause })
    };
    Ok([read(&files.chain)?, read(&files.key)?])
}

fn parse(files: &CertificateFiles, texts: &[String; 2]) -> Result<Current, ServerError> {
    let bad = |path: &Path, cause: String| ServerError::Certificate {
        path: path.into(),
        cause: io::Error::new(io::ErrorKind::InvalidData, cause),
    };
    let [chain, key] = texts.each_ref().map(|it| it.trim_start_matches('\u{feff}').as_bytes());
    let chain: Result<Vec<_>, pem::Error> = CertificateDer::pem_slice_iter(chain).collect();
    let chain = chain.ok().filter(|it| !it.is_empty());
    let chain =
        chain.ok_or_else(|| bad(&files.chain, "it holds no whole PEM certificate".into()))?;
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| bad(&files.key, "it holds no PEM private key without a password".into()))?;
    let key = CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => bad(
            &files.key,
            format!("it is not the key of the first certificate in {:?}", files.chain),
        ),
        rustls::Error::InvalidCertificate(_) => bad(&files.chain, error.to_string()),
        _ => bad(&files.key, error.to_string()),
    })?;
    Ok(Current { key: Arc::new(key), hashes: Vec::new() })
}
