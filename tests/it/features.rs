//! A relay without features, and clients of earlier and later releases.

use lockstep_client::{Chat, Entry, Frame, Kicks, Options, RefusalReason, Who};
use lockstep_proto::wire::{FeatureSets, Features, ToClient, ToRelay};
use lockstep_tests::rig::{KEY, RawId, Rig, join_request};
use lockstep_tests::secs;

/// Two features that no release has.
const LATER: Features = Features(0b11 << 62);

fn join_with(rig: &mut Rig, features: FeatureSets) -> RawId {
    let client = rig.request(&ToRelay::Features { features });
    rig[client].send(&join_request(KEY, 1));
    rig.settle();
    client
}

#[test]
fn a_later_client_is_answered_before_the_welcome_and_plays_with_this_release() {
    let mut rig = Rig::new(|_| {});
    let later = join_with(&mut rig, FeatureSets { supported: LATER, required: Features::NONE });
    let features = FeatureSets { supported: Features::SUPPORTED, required: Features::NONE };
    let heard: Vec<_> = rig[later].messages().collect();
    assert_eq!(heard[0], ToClient::Features { features });
    assert!(matches!(heard[1], ToClient::Welcome { .. }));

    rig[later].send(&ToRelay::Ready);
    rig.enter(Entry::Join(KEY), Options::default());
    rig.run(secs(1));
    assert!(rig.honest[0].client.frame() > Frame::ZERO);
}

#[test]
fn a_client_that_says_nothing_of_features_hears_nothing_of_them() {
    let mut rig = Rig::new(|_| {});
    let earlier = rig.request(&join_request(KEY, 1));
    assert!(matches!(rig[earlier].messages().next(), Some(ToClient::Welcome { .. })));
}

#[test]
fn a_client_that_requires_what_the_relay_lacks_is_told_what_and_opens_no_session() {
    let mut rig = Rig::new(|_| {});
    let later = join_with(&mut rig, FeatureSets { supported: LATER, required: LATER });
    let Some(ToClient::Refused { refusal }) = rig[later].messages().next() else {
        panic!("it was not refused");
    };
    assert_eq!(
        refusal.to_string(),
        "protocol-version: the relay lacks feature 62, feature 63; its operator must update it"
    );
    assert_eq!(rig.relay.stats().sessions, 0);
}

#[test]
fn a_member_cannot_change_its_features() {
    let mut rig = Rig::new(|_| {});
    let member = join_with(&mut rig, FeatureSets::default());
    rig[member].send(&ToRelay::Features { features: FeatureSets::default() });
    rig.settle();
    assert_eq!(rig[member].refusal(), Some(RefusalReason::Malformed));
}

#[test]
fn session_options_at_their_defaults_still_let_the_first_release_in() {
    let options = Options::default()
        .lobby(false)
        .drop_in(false)
        .rematch(false)
        .chat(Chat::Off)
        .kicks(Kicks::Nobody)
        .speed_changes(Who::Nobody)
        .pauses(Who::Nobody, 3, secs(60));
    let mut rig = Rig::new(|_| {});
    rig.enter(Entry::Join(KEY), options);
    rig.run(secs(1));
    let earlier = rig.request(&join_request(KEY, 1));
    assert_eq!((rig[earlier].refusal(), rig.honest[0].client.roster()), (None, None));
}
