//! A dialer in a browser of make-believe, on virtual time.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::*;

/// How a carrier behaves. One that is open echoes every datagram.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Way {
    OpensAfterMs(u64),
    /// It opens, or stays open, and carries nothing.
    Mute,
    Fails,
    Hangs,
}

struct World {
    now_ms: Cell<u64>,
    has_web_transport: bool,
    answer: RefCell<Option<Result<Vec<CertificateHash>, Failure>>>,
    web_transport: Cell<Way>,
    web_socket: Cell<Way>,
    questions: Cell<u32>,
    /// Each pipe that was made, and when.
    opened: RefCell<Vec<(Carrier, u64)>>,
    live_pipes: Cell<u32>,
}

struct FakePipe {
    world: Rc<World>,
    carrier: Carrier,
    made_ms: u64,
    was_open: Cell<bool>,
    echoes: RefCell<Vec<Vec<u8>>>,
}

fn pipe(world: &Rc<World>, carrier: Carrier) -> FakePipe {
    let made_ms = world.now_ms.get();
    world.opened.borrow_mut().push((carrier, made_ms));
    world.live_pipes.update(|count| count + 1);
    let (was_open, echoes) = Default::default();
    FakePipe { world: world.clone(), carrier, made_ms, was_open, echoes }
}

impl Browser for Rc<World> {
    type Question = Self;
    type Pipe = FakePipe;

    fn has_web_transport(&self) -> bool {
        self.has_web_transport
    }

    fn ask(&self) -> Self {
        self.questions.update(|count| count + 1);
        self.clone()
    }

    fn open_web_transport(&self, hashes: &[CertificateHash]) -> FakePipe {
        assert_eq!(hashes, [[7; 32]]);
        pipe(self, Carrier::WebTransport)
    }

    fn open_web_socket(&self) -> FakePipe {
        pipe(self, Carrier::WebSocket)
    }

    fn unreachable(&self, cause: &str) -> Failure {
        Failure { kind: ErrorKind::NotConnected, detail: cause.into() }
    }
}

impl Question for Rc<World> {
    fn take_answer(&mut self) -> Option<Result<Vec<CertificateHash>, Failure>> {
        self.answer.borrow().clone()
    }
}

impl FakePipe {
    fn way(&self) -> Way {
        let is_socket = self.carrier == Carrier::WebSocket;
        if is_socket { self.world.web_socket.get() } else { self.world.web_transport.get() }
    }
}

impl Pipe for FakePipe {
    fn carrier(&self) -> Carrier {
        self.carrier
    }

    fn state(&self) -> PipeState {
        match self.way() {
            Way::Fails => PipeState::Closed("refused".into()),
            _ if self.was_open.get() => PipeState::Open,
            Way::Hangs => PipeState::Opening,
            Way::OpensAfterMs(ms) if self.world.now_ms.get() < self.made_ms + ms => {
                PipeState::Opening
            }
            _ => {
                self.was_open.set(true);
                PipeState::Open
            }
        }
    }

    fn send(&self, datagram: &[u8]) {
        if matches!(self.way(), Way::OpensAfterMs(_)) {
            self.echoes.borrow_mut().push(datagram.into());
        }
    }

    fn receive(&self) -> Option<Vec<u8>> {
        self.echoes.borrow_mut().pop()
    }
}

impl Drop for FakePipe {
    fn drop(&mut self) {
        self.world.live_pipes.update(|count| count - 1);
    }
}

const QUICK: Way = Way::OpensAfterMs(100);

fn dial_in(has_web_transport: bool, web_transport: Way, web_socket: Way) -> Dialer<Rc<World>> {
    Dialer::new(Rc::new(World {
        now_ms: Cell::new(0),
        has_web_transport,
        answer: RefCell::new(Some(Ok(vec![[7; 32]]))),
        web_transport: Cell::new(web_transport),
        web_socket: Cell::new(web_socket),
        questions: Cell::new(0),
        opened: RefCell::default(),
        live_pipes: Cell::new(0),
    }))
}

fn dial(web_transport: Way, web_socket: Way) -> Dialer<Rc<World>> {
    dial_in(true, web_transport, web_socket)
}

/// Sends a datagram every 10 ms, and returns how many have come back.
fn run(dialer: &mut Dialer<Rc<World>>, ms: u64) -> usize {
    let mut echoes = 0;
    for _ in 0..ms / 10 {
        dialer.send(Duration::from_millis(dialer.browser.now_ms.get()), b"ping");
        echoes += std::iter::from_fn(|| dialer.receive()).count();
        dialer.browser.now_ms.update(|now| now + 10);
    }
    echoes
}

fn opened(dialer: &Dialer<Rc<World>>) -> Vec<(Carrier, u64)> {
    dialer.browser.opened.borrow().clone()
}

#[test]
fn web_transport_that_opens_in_time_is_the_only_carrier() {
    let mut dialer = dial(QUICK, QUICK);
    assert_eq!(run(&mut dialer, 20_000), 1990);
    assert_eq!(opened(&dialer), [(Carrier::WebTransport, 0)]);
    assert_eq!(
        (dialer.current_carrier(), dialer.browser.questions.get()),
        (Some(Carrier::WebTransport), 1)
    );
}

#[test]
fn a_web_socket_stands_in_at_once_where_web_transport_is_missing_or_fails() {
    for mut dialer in [dial_in(false, QUICK, QUICK), dial(Way::Fails, QUICK)] {
        assert_eq!(run(&mut dialer, 1000), 90);
        assert_eq!(dialer.current_carrier(), Some(Carrier::WebSocket));
    }
}

#[test]
fn a_network_that_drops_udp_costs_only_the_head_start() {
    let mut dialer = dial(Way::Hangs, QUICK);
    assert_eq!(run(&mut dialer, 20_000), 1940);
    assert_eq!(opened(&dialer), [(Carrier::WebTransport, 0), (Carrier::WebSocket, 500)]);
    assert_eq!(dialer.browser.live_pipes.get(), 1);
}

#[test]
fn slow_web_transport_replaces_the_web_socket_which_is_read_a_little_longer() {
    let mut dialer = dial(Way::OpensAfterMs(2000), QUICK);
    run(&mut dialer, 1990);
    assert_eq!(dialer.current_carrier(), Some(Carrier::WebSocket));
    dialer.send(Duration::from_millis(1990), b"on its way");
    dialer.browser.now_ms.set(2000);
    assert_eq!(run(&mut dialer, 10), 2);
    assert_eq!(
        (dialer.current_carrier(), dialer.browser.live_pipes.get()),
        (Some(Carrier::WebTransport), 2)
    );
    run(&mut dialer, 2000);
    assert_eq!(dialer.browser.live_pipes.get(), 1);
}

#[test]
fn web_transport_that_opens_and_carries_nothing_is_not_tried_again() {
    let mut dialer = dial(Way::Mute, QUICK);
    assert!(run(&mut dialer, 3000) > 130);
    assert_eq!(opened(&dialer), [(Carrier::WebTransport, 0), (Carrier::WebSocket, 1510)]);
}

#[test]
fn nor_is_web_transport_that_closes_before_it_has_carried_anything() {
    let mut dialer = dial(Way::Mute, QUICK);
    run(&mut dialer, 100);
    dialer.browser.web_transport.set(Way::Fails);
    run(&mut dialer, 500);
    assert_eq!(opened(&dialer), [(Carrier::WebTransport, 0), (Carrier::WebSocket, 110)]);
}

#[test]
fn it_is_tried_again_where_no_web_socket_opens() {
    let mut dialer = dial(Way::Mute, Way::Fails);
    run(&mut dialer, 100);
    dialer.browser.web_transport.set(Way::Fails);
    run(&mut dialer, 100);
    dialer.browser.web_transport.set(QUICK);
    assert!(run(&mut dialer, 1000) > 60);
    assert_eq!(dialer.current_carrier(), Some(Carrier::WebTransport));

    let mut dialer = dial(Way::Mute, Way::Fails);
    run(&mut dialer, 2000);
    let carriers: Vec<_> = opened(&dialer).into_iter().map(|(carrier, _)| carrier).collect();
    assert_eq!(carriers, [Carrier::WebTransport, Carrier::WebSocket, Carrier::WebTransport]);
    assert!(
        dialer.unreachable_cause().is_some_and(|it| it.to_string().contains("websocket: refused"))
    );
}

#[test]
fn a_match_moves_to_a_web_socket_when_udp_stops_getting_through() {
    let mut dialer = dial(QUICK, QUICK);
    run(&mut dialer, 1000);
    dialer.browser.web_transport.set(Way::Hangs);
    assert_eq!(run(&mut dialer, 2110), 0);
    assert_eq!((run(&mut dialer, 1000), dialer.current_carrier()), (100, Some(Carrier::WebSocket)));
}

#[test]
fn a_carrier_that_answers_again_is_kept() {
    let mut dialer = dial(QUICK, Way::Hangs);
    run(&mut dialer, 1000);
    dialer.browser.web_transport.set(Way::Hangs);
    run(&mut dialer, 3000);
    dialer.browser.web_transport.set(Way::OpensAfterMs(60_000));
    assert_eq!((run(&mut dialer, 1000), dialer.browser.live_pipes.get()), (100, 1));
}

/// Browsers make a page wait ever longer after each carrier that fails.
#[test]
fn no_carrier_is_tried_while_the_relay_is_down_and_its_return_is_noticed() {
    let mut dialer = dial(QUICK, QUICK);
    let up = dialer.browser.answer.replace(Some(Err(dialer.browser.unreachable("down"))));
    run(&mut dialer, 10_000);
    assert_eq!(
        (opened(&dialer), dialer.unreachable_cause().unwrap().to_string()),
        (vec![], "down".into())
    );
    assert_eq!(dialer.browser.questions.get(), 33);

    dialer.browser.answer.replace(up);
    assert!(run(&mut dialer, 500) > 0 && dialer.unreachable_cause().is_none());
}

#[test]
fn the_error_names_what_became_of_each_step() {
    let mut dialer = dial(Way::Hangs, Way::Fails);
    run(&mut dialer, 6010);
    assert_eq!(
        dialer.unreachable_cause().unwrap().to_string(),
        "it answers HTTP, but no carrier opens (webtransport: no answer; websocket: refused)"
    );
    dialer.browser.answer.replace(None);
    run(&mut dialer, 6400);
    assert_eq!(dialer.unreachable_cause().unwrap().to_string(), "it does not answer");
}
