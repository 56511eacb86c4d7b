//! The file of a save or of a desync report: a magic word, the format's version, a checksum of the rest,
//! and the rest.

use lockstep_core::Checksum;

/// The largest state that a game can read.
pub(crate) const MAX_STATE_BYTES: usize = 1 << 30;

pub(crate) struct Format {
    pub(crate) magic: &'static [u8; 8],
    /// The newest version, which is the one that is written.
    pub(crate) version: u16,
}

/// Why bytes are not a file of some format.
pub(crate) enum Flaw {
    OtherFormat,
    NewerVersion(u16),
    Damaged,
}

impl Format {
    pub(crate) fn seal(&self, body: &[u8]) -> Vec<u8> {
        let checksum = Checksum::of(body).0.to_le_bytes();
        [&self.magic[..], &self.version.to_le_bytes(), &checksum, body].concat()
    }

    /// The body of `file`.
    pub(crate) fn open<'a>(&self, file: &'a [u8]) -> Result<&'a [u8], Flaw> {
        let rest = file.strip_prefix(self.magic).ok_or(Flaw::OtherFormat)?;
        let (version, rest) = rest.split_first_chunk().ok_or(Flaw::Damaged)?;
        let version = u16::from_le_bytes(*version);
        if version > self.version {
            return Err(Flaw::NewerVersion(version));
        }
        let (checksum, body) = rest.split_first_chunk().ok_or(Flaw::Damaged)?;
        let is_sound = version > 0 && Checksum::of(body).0.to_le_bytes() == *checksum;
        if is_sound { Ok(body) } else { Err(Flaw::Damaged) }
    }
}
