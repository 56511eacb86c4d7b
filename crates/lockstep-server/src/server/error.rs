//! Why a server cannot start.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use crate::ConfigError;

/// Why a server cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// The config is not valid.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The address is taken, or is not this machine's.
    #[error("cannot listen on {address}: {cause}")]
    #[non_exhaustive]
    Bind {
        /// The address.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// The key file cannot be read or created, or holds no key.
    #[error("cannot use the key file {path:?}: {cause}")]
    #[non_exhaustive]
    KeyFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// No replay can be written in the directory.
    #[error("cannot write replays in {path:?}: {cause}")]
    #[non_exhaustive]
    ReplayDir {
        /// The directory.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The certificate's files cannot be read, or do not hold a certificate and its key.
    #[error("cannot use {path:?} for the certificate: {cause}")]
    #[non_exhaustive]
    Certificate {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// An origin or a proxy's address is not one.
    #[error("{detail}")]
    #[non_exhaustive]
    WebOptions {
        /// Which, and why, for people.
        detail: String,
    },
    /// The URL for results is not one that can be posted to.
    #[error("cannot post results to that URL: {detail}")]
    #[non_exhaustive]
    ResultUrl {
        /// Why, for people.
        detail: String,
    },
    /// No result can be kept in the directory.
    #[error("cannot keep results in {path:?}: {cause}")]
    #[non_exhaustive]
    ResultDir {
        /// The directory.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The system would not give a thread, an event queue or random bytes.
    #[error(transparent)]
    System(#[from] io::Error),
}
