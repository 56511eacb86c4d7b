//! Takes a visitor's messages. Some only add to what it has said of itself. Then it knocks, or asks to be let in.

use lockstep_link::ConnectionId;
use lockstep_proto::Refusal;
use lockstep_proto::wire::ToRelay;

use super::admission::{self, Visitor};
use super::directory::Directory;
use super::porch::Porch;
use crate::context::Context;
use crate::moves::Pledge;
use crate::session::Introduction;

pub(super) fn hear(
    cx: &mut Context,
    directory: &mut Directory,
    porch: &mut Porch,
    id: ConnectionId,
    message: ToRelay<'_>,
) -> Result<(), Refusal> {
    let Some(connection) = cx.connections.get_mut(id) else { return Ok(()) };
    let visit = &mut connection.visit;
    match message {
        ToRelay::Features { features } => {
            (visit.features, connection.features) = (Some(features), features.supported);
        }
        ToRelay::Introduction { .. } => visit.introduction = message.to_vec(),
        ToRelay::Pledge { is_home, is_holder, promise, sealed } => {
            let pledge = Pledge::open(sealed.0, promise, &cx.seal_key);
            visit.pledge = pledge.map(|it| Box::new(Pledge { is_home, is_holder, ..it }));
        }
        ToRelay::Strayed => visit.has_strayed = true,
        ToRelay::Knock { watching, is_urged } => {
            let pledge = visit.pledge.take().map(|it| *it);
            porch.take_knock(cx, id, pledge, watching, is_urged);
        }
        request => {
            let visit = std::mem::take(visit);
            let visitor = Visitor {
                connection: id,
                features: visit.features,
                pledge: visit.pledge.as_deref(),
                has_strayed: visit.has_strayed,
            };
            let introduction = Introduction::decode(&visit.introduction, &cx.seal_key);
            return admission::admit(cx, directory, visitor, introduction, request);
        }
    }
    Ok(())
}
