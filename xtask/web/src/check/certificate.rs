//! A certificate in files, which stands in for one from an authority.

use std::fs;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use lockstep_server::WebOptions;
use rcgen::PublicKeyData;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

#[derive(Debug)]
pub struct Certificate {
    folder: TempDir,
    /// Chromium is told to trust it by the hash of its key, and Firefox by its own.
    pub key_hash: String,
    pub fingerprint: String,
}

impl Certificate {
    pub fn new() -> Result<Self> {
        let (made, folder) =
            (rcgen::generate_simple_self_signed(["127.0.0.1".into()])?, tempfile::tempdir()?);
        fs::write(folder.path().join("chain.pem"), made.cert.pem())?;
        fs::write(folder.path().join("key.pem"), made.signing_key.serialize_pem())?;
        let key_hash =
            BASE64_STANDARD.encode(Sha256::digest(made.signing_key.subject_public_key_info()));
        let bytes = Sha256::digest(made.cert.der()).into_iter().map(|byte| format!("{byte:02X}"));
        Ok(Self { folder, key_hash, fingerprint: Vec::from_iter(bytes).join(":") })
    }

    pub fn options(&self) -> WebOptions {
        let path = |name| self.folder.path().join(name);
        WebOptions::default().certificate_files(path("chain.pem"), path("key.pem"))
    }
}
