//! What lies between a seed's players, and what can go wrong there. The invariants are those of any match.

use lockstep_client::{DirectPath, Event, PlayerStats};
use lockstep_testkit::{Conditions, Lie, Nat, Peer, PeerId, Rng, Sim};

use super::plan::{Plan, Style};
use super::watched::Watched;
use super::{Failure, disturb_either, setup};
use crate::millis;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Trouble {
    NewDirectPath,
    DirectOutage,
    DirectPathDies,
    NewNat,
    Liar,
}

impl Trouble {
    pub(super) const ALL: [Self; 5] =
        [Self::NewDirectPath, Self::DirectOutage, Self::DirectPathDies, Self::NewNat, Self::Liar];

    /// Returns its figures, for the story.
    pub(super) fn strike(
        self,
        sim: &mut Sim<Watched>,
        id: PeerId,
        plan: &Plan,
        rng: &mut Rng,
    ) -> String {
        let path = sim[id].direct_conditions();
        let cut = rng.pick(&[path.cut(), path.uplink_cut(), path.downlink_cut()]);
        match self {
            Self::NewDirectPath => _ = sim[id].set_direct_conditions(conditions(plan, rng)),
            Self::DirectPathDies => _ = sim[id].set_direct_conditions(cut),
            Self::DirectOutage => {
                let duration = millis(rng.pick(&[100, 700, 3000]));
                sim[id].set_direct_conditions(cut);
                sim.run(duration);
                sim[id].set_direct_conditions(path);
                return format!("{duration:?}, {cut:?}");
            }
            Self::NewNat => {
                let nat = nat(rng);
                sim[id].set_nat(nat).change_address();
                return format!("{nat:?}");
            }
            Self::Liar => {
                let lie = rng.pick(&[
                    Lie::OtherInput,
                    Lie::Early(3),
                    Lie::Early(40),
                    Lie::Early(200),
                    Lie::Noise,
                    Lie::Command,
                    Lie::HitAndRun,
                ]);
                sim[id].set_lie(Some(lie));
                return format!("{lie:?}");
            }
        }
        format!("{:?}", sim[id].direct_conditions())
    }
}

/// Gives a new peer its router, and its half of the way to the others.
pub(super) fn equip(peer: &mut Peer<Watched>, plan: &Plan, rng: &mut Rng) {
    peer.set_nat(nat(rng)).set_direct_conditions(conditions(plan, rng));
}

fn nat(rng: &mut Rng) -> Nat {
    use Nat::{AddressRestricted, FullCone, PortRestricted, Symmetric};
    rng.pick(&[
        FullCone,
        AddressRestricted,
        PortRestricted,
        PortRestricted,
        PortRestricted,
        Symmetric,
    ])
}

/// Most are quicker than the way to the relay.
fn conditions(plan: &Plan, rng: &mut Rng) -> Conditions {
    let path = setup::conditions(plan, rng);
    match plan.style {
        _ if rng.one_in(4) => path,
        Style::Tidy => Conditions::round_trip_ms(rng.pick(&[0, 10])),
        _ => path.with_round_trip_ms(rng.pick(&[0, 10, 30])),
    }
}

/// Beyond the invariants, nobody may be distrusted who has not lied, and a lie may cost only rollbacks.
pub(super) fn disturb(
    sim: &mut Sim<Watched>,
    plan: &Plan,
    rng: Rng,
    story: &mut Vec<String>,
) -> Result<(), Failure> {
    if plan.has_standby || plan.shape.has_life {
        disturb_either(sim, plan, rng, story)?;
    } else {
        super::disturb(sim, plan, rng, story)?;
    }
    check_trust(sim, plan)?;
    check_resyncs(sim, plan)
}

fn check_trust(sim: &Sim<Watched>, plan: &Plan) -> Result<(), Failure> {
    let liars = Vec::from_iter(sim.peers().filter(|&id| sim[id].has_lied()));
    // A slot may have had another player earlier, and a liar may have had another slot.
    let may_have_lied = |slot| {
        plan.shape.has_life && !liars.is_empty()
            || liars.iter().any(|&id| sim[id].client().slots().contains(slot))
    };
    for id in sim.peers().filter(|&id| !sim[id].client().slots().iter().any(may_have_lied)) {
        let players = sim[id].client().monitor().players;
        let is_wronged =
            |it: &&PlayerStats| it.direct_path == DirectPath::Distrusted && !may_have_lied(it.slot);
        if let Some(other) = players.iter().find(is_wronged) {
            return Err(Failure::new(
                "Distrust",
                format!("{id} distrusts slot {}, which has not lied", other.slot),
            ));
        }
    }
    Ok(())
}

/// Without substitutes, only a relay that has restarted or taken over can contradict what a player's game has settled.
fn check_resyncs(sim: &Sim<Watched>, plan: &Plan) -> Result<(), Failure> {
    let has_had =
        |id: PeerId, is_it: fn(&Event) -> bool| sim[id].events().iter().any(|(_, it)| is_it(it));
    let has_resynced_without_cause = |&id: &PeerId| {
        !sim[id].client().is_spectating()
            && has_had(id, |it| matches!(it, Event::ResyncRequired { .. }))
            && !has_had(id, |it| matches!(it, Event::Reconnecting | Event::RelayChanged { .. }))
    };
    let substitutes = plan.config.session.rules().substitutes();
    match sim.peers().find(has_resynced_without_cause).filter(|_| !substitutes) {
        Some(id) => Err(Failure::new(
            "Resync",
            format!("{id} has had to resync, although no relay has changed"),
        )),
        None => Ok(()),
    }
}
