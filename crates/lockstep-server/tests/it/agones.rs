//! The real program beside a mock of the Agones sidecar.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::mock::{Answer, Mock, Request};
use crate::player::{Player, finish, play_to, play_until, wait_until};
use crate::process::{Process, program, run};
use crate::results::{Endpoint, ok, play_and_leave};

/// How long a change of the count takes to show.
const LAG: Duration = Duration::from_secs(1);

/// Answers in place of the sidecar, or leaves the request to it.
type Fault = fn(&Request) -> Option<Answer>;

struct GameServer {
    state: &'static str,
    count: i64,
    capacity: i64,
    /// The changes of the count that do not show yet.
    lagging: Vec<(Instant, i64)>,
    fault: Fault,
    faults: usize,
    pings: usize,
    /// The calls that a relay must never make.
    mistakes: Vec<Request>,
}

impl GameServer {
    fn answer(&mut self, request: &Request) -> Answer {
        if let Some(answer) = (self.fault)(request) {
            self.faults += 1;
            return answer;
        }
        let shown = self.lagging.extract_if(.., |(made, _)| made.elapsed() >= LAG);
        self.count += shown.map(|(_, difference)| difference).sum::<i64>();
        self.route(request).map_or_else(
            |status| {
                self.mistakes.push(request.clone());
                Answer::With(status, Value::Null)
            },
            |body| Answer::With(200, body),
        )
    }

    fn route(&mut self, request: &Request) -> Result<Value, u16> {
        if request.route.starts_with("POST") && request.json() != json!({}) {
            return Err(400);
        }
        match &*request.route {
            "POST /health" => self.pings += 1,
            "POST /ready" => self.state = "Ready",
            "POST /allocate" => self.state = "Allocated",
            "POST /shutdown" => self.state = "Shutdown",
            "GET /gameserver" => return Ok(json!({ "status": { "state": self.state } })),
            "GET /v1beta1/counters/rooms" => {
                let [count, capacity] = [self.count, self.capacity].map(|it| it.to_string());
                return Ok(json!({ "name": "rooms", "count": count, "capacity": capacity }));
            }
            "PATCH /v1beta1/counters/rooms" => self.change(&request.json())?,
            _ => return Err(404),
        }
        Ok(json!({}))
    }

    /// The real one also takes a `count`, which would wipe out an allocation that has yet to show.
    fn change(&mut self, change: &Value) -> Result<(), u16> {
        let field = |name| change[name].as_str()?.parse::<i64>().ok();
        let count = self.count + self.lagging.iter().map(|(_, it)| it).sum::<i64>();
        match (field("countDiff"), field("capacity"), field("count")) {
            (Some(by), None, None) if by != 0 && (0..=self.capacity).contains(&(count + by)) => {
                self.lagging.push((Instant::now(), by));
            }
            (None, Some(capacity), None) if capacity >= 0 => self.capacity = capacity,
            _ => return Err(500),
        }
        Ok(())
    }
}

struct Sidecar(Arc<Mutex<GameServer>>, Mock);

impl Sidecar {
    fn new(fault: Fault) -> Self {
        let game_server = Arc::new(Mutex::new(GameServer {
            state: "Scheduled",
            count: 0,
            capacity: 10,
            lagging: Vec::new(),
            fault,
            faults: 0,
            pings: 0,
            mistakes: Vec::new(),
        }));
        let shared = Arc::clone(&game_server);
        Self(
            game_server,
            Mock::start(|stream| stream, move |request| shared.lock().unwrap().answer(&request)),
        )
    }

    fn start_relay(&self, args: &[&str]) -> Process {
        let mut command = program(args);
        command.arg("--agones").env("AGONES_SDK_HTTP_PORT", self.1.address.port().to_string());
        Process::start_with(command)
    }

    fn lock(&self) -> MutexGuard<'_, GameServer> {
        self.0.lock().unwrap()
    }

    /// What a backend's allocation does.
    fn allocate(&self) {
        let mut game_server = self.lock();
        game_server.state = "Allocated";
        game_server.lagging.push((Instant::now(), 1));
    }

    fn shows(&self, state: &str, count: i64) -> bool {
        let game_server = self.lock();
        assert!(game_server.mistakes.is_empty(), "{:?}", game_server.mistakes);
        (game_server.state, game_server.count) == (state, count)
    }
}

#[test]
fn a_room_is_freed_when_its_match_is_over_or_nobody_comes_and_then_the_relay_is_ready_again() {
    let sidecar = Sidecar::new(|_| None);
    let server =
        sidecar.start_relay(&["--allocation-timeout-secs", "2", "--set", "limits.max_sessions=4"]);
    wait_until(|| sidecar.shows("Ready", 0) && sidecar.lock().capacity == 4);

    sidecar.allocate();
    sidecar.allocate();
    let mut players = Player::pair(server.address, "arena");
    play_until(&mut players, |_| sidecar.shows("Allocated", 2));
    play_until(&mut players, |_| sidecar.shows("Allocated", 1));
    finish(&mut players, 10);
    wait_until(|| sidecar.shows("Ready", 0));
    assert!(sidecar.lock().pings > 1);
}

#[test]
fn a_match_without_an_allocation_is_counted_and_a_drain_offers_no_room_until_it_shuts_down() {
    let sidecar = Sidecar::new(|_| None);
    let server = sidecar.start_relay(&[]);
    let mut players = Player::pair(server.address, "arena");
    play_until(&mut players, |_| sidecar.shows("Allocated", 1));

    server.terminate();
    play_until(&mut players, |_| sidecar.lock().capacity == 1);
    let pings = sidecar.lock().pings;
    play_until(&mut players, |_| sidecar.lock().pings > pings);
    assert!(sidecar.shows("Allocated", 1));
    finish(&mut players, 10);
    server.wait();
    assert!(sidecar.shows("Shutdown", 1));
}

#[test]
fn a_sidecar_that_is_late_fails_or_hangs_harms_no_match_and_holds_up_no_exit() {
    let sidecar = Sidecar::new(|_| Some(Answer::HangUp));
    let server = sidecar.start_relay(&[]);
    let mut players = Player::pair(server.address, "arena");
    play_to(&mut players, 10);
    let faults: [Fault; 4] = [
        |_| Some(Answer::HangUp),
        |_| Some(Answer::With(500, json!({ "message": "a\nb" }))),
        |it| it.route.starts_with("GET").then(|| Answer::With(200, json!({ "count": "-1" }))),
        |_| Some(Answer::Silence),
    ];
    for fault in faults {
        sidecar.lock().fault = fault;
        sidecar.lock().faults = 0;
        play_until(&mut players, |_| sidecar.lock().faults >= 2);
    }
    sidecar.lock().fault = |_| None;
    play_until(&mut players, |_| sidecar.shows("Allocated", 1));
    finish(&mut players, 10);
    assert_eq!(server.metric("lockstep_matches_started_total"), 1);

    sidecar.lock().fault = |_| Some(Answer::HangUp);
    server.terminate();
    let log = server.start_log.clone() + &server.wait();
    assert!(log.contains("cannot report") && log.contains("sidecar answers"), "{log}");
}

#[test]
fn health_and_state_are_reported_while_the_counter_hangs() {
    let sidecar = Sidecar::new(|it| it.route.ends_with("rooms").then_some(Answer::Silence));
    let server = sidecar.start_relay(&[]);
    let mut players = Player::pair(server.address, "arena");
    play_until(&mut players, |_| sidecar.shows("Allocated", 0) && sidecar.lock().pings >= 3);
}

#[test]
fn a_pod_is_kept_until_its_results_are_taken() {
    let (sidecar, dir) = (Sidecar::new(|_| None), tempfile::tempdir().unwrap());
    let (endpoint, dir) = (Endpoint::new(|| Answer::HangUp), dir.path().to_str().unwrap());
    let results = ["--result-url", &endpoint.url, "--result-dir", dir];
    let server = sidecar.start_relay(&[&results[..], &["--allocation-timeout-secs", "1"]].concat());
    play_and_leave(server.address, "arena");
    wait_until(|| sidecar.lock().state == "Allocated");
    endpoint.requests(4);
    assert_eq!(sidecar.lock().state, "Allocated");

    server.terminate();
    wait_until(|| sidecar.lock().capacity < 10);
    let pings = sidecar.lock().pings;
    wait_until(|| sidecar.lock().pings >= pings + 3);
    endpoint.answer(ok);
    assert!(server.wait().contains("result posted"));
    assert_eq!(sidecar.lock().state, "Shutdown");
}

#[test]
fn a_port_that_is_none_is_named() {
    let mut command = program(&["--listen", "127.0.0.1:0"]);
    let error = run(command.env("LOCKSTEP_AGONES", "1").env("AGONES_SDK_HTTP_PORT", "x"));
    assert!(error.unwrap_err().contains("AGONES_SDK_HTTP_PORT is \"x\""));
}
