//! What a client and the relay have told each other on one link.

use lockstep_core::{Anchor, Frame};
use lockstep_proto::history::{BatchReader, BatchWriter};

use super::download::Download;
use super::upload::Upload;

/// The part of a match's state that ends with the link. A new link starts from the default, so
/// whatever is kept here is said, or asked for, again.
#[derive(Debug, Default)]
pub(crate) struct LinkState {
    /// The relay has granted the client's request.
    pub(crate) is_welcome: bool,
    /// When frames are due. None until the relay has said that the match runs.
    pub(crate) clock: Option<Anchor>,
    /// The relay's stream of inputs. None until the client has caught up with it.
    pub(crate) incoming: Option<BatchReader>,
    /// The client's own stream. None until it has sent an input.
    pub(crate) outgoing: Option<InputStream>,
    /// The input delay that the relay was last told of.
    pub(crate) told_delay: Option<u32>,
    /// The input delay that the relay says this link needs; 0 for none.
    pub(crate) advised_delay_frames: u32,
    /// How long the relay lets the client hold an input, to send it with later ones.
    pub(crate) hold_frames: u32,
    /// The relay has been asked for the snapshot that the current resync needs.
    pub(crate) has_asked_to_heal: bool,
    /// Where the link's stream says that the game has a new state, once it does.
    pub(crate) healed_mark: Option<u64>,
    /// The snapshot that the client has voted for, having had no checksum of its own since.
    pub(crate) voted_snapshot: Option<Frame>,
    /// The relay has been told the outcome that the game has reached.
    pub(crate) has_told_outcome: bool,
    /// The match is over for this game, although the relay has other frames around the end.
    pub(crate) keeps_own_end: bool,
    pub(crate) download: Download,
    pub(crate) upload: Upload,
}

#[derive(Debug)]
pub(crate) struct InputStream {
    pub(crate) writer: BatchWriter,
    /// The first frame that has not been sent.
    pub(crate) next: Frame,
}

impl LinkState {
    /// Whether the relay is streaming from where the client's history ends.
    pub(crate) fn is_live(&self) -> bool {
        self.incoming.is_some()
    }
}
