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
    /// The system would not give a thread, an event queue or random bytes.
    #[error(transparent)]
    System(#[from] io::Error),
}
