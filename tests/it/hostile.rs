//! A member that sends arbitrary messages harms nobody but itself.

use lockstep_client::{Checkpoint, Checksum, Entry, Event, Frame, Options, Pacing, Phase, Status};
use lockstep_core::SlotInput;
use lockstep_proto::wire::{List, Need, Report, Rest, ToRelay};
use lockstep_tests::rig::{KEY, RawId, Rig, join_request, resume_request, spectate_request};
use lockstep_tests::{millis, secs};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::relay_limits::commands;
use crate::story::{substitute, under_both_pacings};

/// Two honest players and a raw one, in slot 0, in a match that substitutes and has snapshots.
struct Table {
    rig: Rig,
    rogue: RawId,
    token: Vec<u8>,
}

impl Table {
    fn new(pacing: Pacing) -> Self {
        let mut rig = Rig::new(|config| {
            let session = &mut config.session;
            (session.pacing, session.players_per_session) = (pacing, 3);
            (session.snapshot_late_join, session.checksum_interval_frames) = (true, 10);
            session.start_delay_ms = 0;
            substitute(session);
        });
        let rogue = rig.request(&join_request(KEY, 1));
        rig[rogue].send(&ToRelay::Ready);
        (0..2).for_each(|_| rig.enter(Entry::Join(KEY), Options::default()));
        rig.run(secs(1));
        Self { token: rig[rogue].token().unwrap(), rig, rogue }
    }

    fn history(&self) -> &lockstep_proto::history::History {
        self.rig.relay.history(self.rig.honest[0].client.match_info().unwrap().id).unwrap()
    }

    /// The newest frame that can have a checksum.
    fn checksum_frame(&self) -> Frame {
        Frame(self.history().complete().0 / 10 * 10)
    }

    /// The honest players run at full speed, on their first links, and were never blamed.
    fn assert_unharmed(&mut self) {
        self.rig.run(secs(1));
        let before = self.rig.honest[0].client.frame();
        self.rig.run(secs(3));
        for honest in &self.rig.honest {
            let client = &honest.client;
            assert_eq!(client.phase(), Phase::Running, "{honest:?}");
            // Under run-ahead they wait for one grace when the rogue's inputs run out.
            let expected = client.match_info().unwrap().rules.sim_rate_hz.hz() * 3 - 15;
            assert!(client.frame().since(before) >= expected, "{client:?} from {before}");
            assert!(
                !honest.events.iter().any(|event| match event {
                    Event::Desync { blamed, .. } =>
                        blamed.is_empty() || blamed.contains(client.slot().unwrap()),
                    _ => matches!(event, Event::Reconnecting | Event::ResyncRequired { .. }),
                }),
                "{honest:?}"
            );
        }
    }

    /// Has the rogue send `messages` as often as its byte rate allows for 3 s, and returns the bytes
    /// that this brings an honest player.
    fn flood(&mut self, messages: impl Fn(&Self) -> Vec<ToRelay<'static>>) -> u64 {
        let received = |it: &Self| it.rig.honest[0].client.monitor().network.bytes_received;
        let before = received(self);
        for _ in 0..300 {
            let messages = messages(self);
            messages.iter().cycle().take(100).for_each(|it| self.rig[self.rogue].send(it));
            self.rig.run(millis(10));
        }
        received(self) - before
    }
}

#[test]
fn a_flood_of_requests_brings_the_others_hardly_a_byte_more() {
    let floods: [fn(&Table) -> Vec<ToRelay<'static>>; 4] = [
        |table| {
            let checkpoint = Checkpoint { frame: table.checksum_frame(), checksum: Checksum(1) };
            vec![ToRelay::Healed, ToRelay::Checksum { checkpoint }]
        },
        |_| vec![ToRelay::Heal, ToRelay::Decline],
        |_| vec![ToRelay::Follow { from: Frame::ZERO, need: Need::Quickest }],
        |_| vec![ToRelay::Delay { frames: 0 }, ToRelay::Delay { frames: u32::MAX }, ToRelay::Ready],
    ];
    under_both_pacings(|pacing| {
        let usual = Table::new(pacing).flood(|_| Vec::new());
        for flood in floods {
            let mut table = Table::new(pacing);
            let bytes = table.flood(flood);
            assert!(bytes < usual * 3 / 2, "{bytes} against {usual}");
            assert!(table.rig.relay.stats().desyncs <= u64::from(table.checksum_frame().0 / 10));
            table.assert_unharmed();
        }
    });
}

#[test]
fn a_player_at_the_command_limits_does_not_keep_a_latecomer_out() {
    let (mut rig, heavy) =
        crate::relay_limits::solo(|config| config.limits.max_backlog_bytes = 100_000);
    for second in 0..10 {
        let inputs = [vec![commands(second * 2, 2, 8192)], vec![SlotInput::default(); 59]].concat();
        rig[heavy].send_inputs(second * 60, &inputs);
        rig.run(secs(1));
    }
    rig.enter(Entry::Spectate(KEY), Options::default());
    rig.run(secs(3));
    assert_eq!(rig.honest[0].client.frame(), Frame(600));
}

/// Something that a client can do. Frames count from where the match is, so that many are in range.
#[derive(Debug, Clone)]
enum Act {
    Inputs { skip: u32, held: Vec<u8>, frames: usize, commands: u32 },
    Checksum { back: u32, value: u64 },
    Follow { from: u32, need: Need },
    Say(ToRelay<'static>),
    Batch(Vec<u8>),
    Offer(Vec<u8>),
    Upload(Vec<u8>),
    Resume { from: u32 },
    Spectate { from: u32 },
    ToggleHearing,
}

fn act() -> impl Strategy<Value = Act> {
    let number = || prop_oneof![0..3u32, 0..300u32, any::<u32>(), Just(u32::MAX)];
    let bytes = || vec(any::<u8>(), 0..24);
    let skip = prop_oneof![19 => Just(0), 1 => number()];
    let need = prop_oneof![Just(Need::Inputs), Just(Need::Quickest)];
    let report = (number(), any::<[bool; 3]>()).prop_map(|(logic_rate_hz, flags)| {
        let [stalled, overloaded, behind] = flags;
        ToRelay::Report { report: Report { logic_rate_hz, stalled, overloaded, behind } }
    });
    let plain = [ToRelay::Ready, ToRelay::Decline, ToRelay::Heal, ToRelay::Healed].to_vec();
    prop_oneof![
        20 => (skip, bytes(), 1..64usize, 0..3u32)
            .prop_map(|(skip, held, frames, commands)| Act::Inputs { skip, held, frames, commands }),
        20 => (number(), 0..2u64).prop_map(|(back, value)| Act::Checksum { back, value }),
        10 => (number(), need).prop_map(|(from, need)| Act::Follow { from, need }),
        20 => proptest::sample::select(plain).prop_map(Act::Say),
        10 => number().prop_map(|frames| Act::Say(ToRelay::Delay { frames })),
        10 => report.prop_map(Act::Say),
        5 => bytes().prop_map(Act::Offer),
        5 => bytes().prop_map(Act::Upload),
        5 => number().prop_map(|from| Act::Resume { from }),
        2 => Just(Act::ToggleHearing),
        1 => number().prop_map(|from| Act::Spectate { from }),
        1 => bytes().prop_map(Act::Batch),
        1 => Just(Act::Say(ToRelay::Leave)),
    ]
}

impl Table {
    fn perform(&mut self, act: Act) {
        let track = &self.history().tracks()[0];
        let (end, next_command) = (track.end(), track.next_command().0);
        let checksum_frame = self.checksum_frame();
        let raw = &mut self.rig[self.rogue];
        match act {
            Act::Inputs { skip, held, frames, commands: count } => {
                let mut inputs = vec![SlotInput::new(Status::Present, &held); frames];
                inputs[0] = commands(next_command, count, held.len());
                raw.send_inputs((end + skip).0, &inputs);
            }
            Act::Checksum { back, value } => {
                let frame = checksum_frame - back.saturating_mul(10);
                let checkpoint = Checkpoint { frame, checksum: Checksum(value) };
                raw.send(&ToRelay::Checksum { checkpoint });
            }
            Act::Follow { from, need } => raw.send(&ToRelay::Follow { from: Frame(from), need }),
            Act::Say(message) => raw.send(&message),
            Act::Batch(bytes) => raw.send(&ToRelay::Inputs { batch: Rest(&bytes) }),
            Act::Offer(tail) => {
                let mut list = Vec::new();
                let (run_ahead, tail) = (List::new([], &mut list), Rest(&tail));
                raw.send(&ToRelay::Offer { started: true, oldest: end, run_ahead, tail });
            }
            Act::Upload(bytes) => raw.link.iter_mut().for_each(|it| it.start_transfer(&bytes, 64)),
            Act::ToggleHearing => raw.is_deaf ^= true,
            Act::Resume { from } => {
                self.rogue = self.rig.request(&resume_request(&self.token, Frame(from)));
            }
            Act::Spectate { from } => {
                self.rogue = self.rig.request(&spectate_request(KEY, Frame(from)));
            }
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        // Repeated panics break the counting allocator.
        max_shrink_iters: 30,
        ..Config::default()
    })]

    #[test]
    fn arbitrary_messages_from_a_member_leave_the_others_playing_in_bounded_memory(
        pacing in prop_oneof![Just(Pacing::Rollback), Just(Pacing::RunAhead)],
        acts in vec((act(), 0..100u64), 1..80),
    ) {
        let mut table = Table::new(pacing);
        let memory = allocation_counter::measure(|| {
            for (act, pause_ms) in acts {
                table.perform(act);
                table.rig.run(millis(pause_ms + 1));
            }
        });
        table.assert_unharmed();
        // Each end of a transfer takes about 2 MB.
        prop_assert!(memory.bytes_max < 32 << 20, "{memory:?}");
    }
}
