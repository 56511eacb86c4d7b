//! Results on their way to a backend.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};

use base64ct::{Base64, Encoding};
use hmac::{Hmac, KeyInit, Mac};
use lockstep_client::{Client, Options, Save};
use lockstep_server::{MatchId, ResultOptions, SecretKey, Server};
use serde_json::{Value, json};

use crate::fixture;
use crate::mock::{Answer, Mock, Request};
use crate::player::{LAST_SUM, Player, Sum, finish, play_to, play_until, quick_config, wait_until};
use crate::process::{Process, program, run};

const SECRET: &str = "whsec_YW4gZXhhbXBsZSBzZWNyZXQgb2YgMzIgYnl0ZXMgb3IgbW9yZQ==";

/// What an endpoint does, and what it has seen.
struct Ledger {
    answer: fn() -> Answer,
    requests: Vec<Request>,
}

pub(crate) struct Endpoint {
    pub(crate) url: String,
    ledger: Arc<Mutex<Ledger>>,
    _mock: Mock,
}

pub(crate) fn ok() -> Answer {
    Answer::With(200, json!({}))
}

impl Endpoint {
    pub(crate) fn new(answer: fn() -> Answer) -> Self {
        Self::on("http", |stream| stream, answer)
    }

    fn on<S: std::io::Read + std::io::Write + Send + 'static>(
        scheme: &str,
        wrap: impl Fn(std::net::TcpStream) -> S + Send + 'static,
        answer: fn() -> Answer,
    ) -> Self {
        let ledger = Arc::new(Mutex::new(Ledger { answer, requests: Vec::new() }));
        let shared = Arc::clone(&ledger);
        let mock = Mock::start(wrap, move |request| {
            let mut ledger = shared.lock().unwrap();
            ledger.requests.push(request);
            (ledger.answer)()
        });
        Self { url: format!("{scheme}://{}/results?token=hush", mock.address), ledger, _mock: mock }
    }

    pub(crate) fn answer(&self, answer: fn() -> Answer) {
        self.ledger.lock().unwrap().answer = answer;
    }

    /// Waits for that many requests, and returns all so far.
    pub(crate) fn requests(&self, count: usize) -> Vec<Request> {
        wait_until(|| self.ledger.lock().unwrap().requests.len() >= count);
        self.ledger.lock().unwrap().requests.clone()
    }
}

fn is_signed(request: &Request, secret: &str) -> bool {
    let secret = Base64::decode_vec(secret.trim().strip_prefix("whsec_").unwrap()).unwrap();
    let header = |name: &str| &request.headers[&format!("webhook-{name}")];
    let signed = format!("{}.{}.{}", header("id"), header("timestamp"), request.body);
    let tag = Hmac::<sha2::Sha256>::new_from_slice(&secret).unwrap().chain_update(signed);
    *header("signature") == format!("v1,{}", Base64::encode_string(&tag.finalize().into_bytes()))
}

/// Plays a match until its game has an outcome, on frame 30.
fn play_to_outcome(relay: SocketAddr, options: [Options; 2]) -> (MatchId, String) {
    let map = Save::of(&Sum { frames: LAST_SUM - 30, ..Sum::default() });
    let mut players = Vec::new();
    for options in options {
        players.push(Player::new(Client::join(relay, "arena", options.start_from(map.clone()))));
        play_until(&mut players, Player::is_answered);
    }
    play_until(&mut players, Player::has_ended);
    let client = &players[0].client;
    (client.match_info().unwrap().id, hex::encode(client.outcome().unwrap()))
}

pub(crate) fn play_and_leave(relay: SocketAddr, key: &str) -> MatchId {
    let mut players = Player::pair(relay, key);
    finish(&mut players, 10);
    players[0].client.match_info().unwrap().id
}

/// A relay for which `home` is the working directory and the user's state directory.
pub(crate) fn start_in(home: &Path, args: &[&str]) -> Process {
    let mut command = program(args);
    command.current_dir(home).env("XDG_STATE_HOME", home);
    Process::start_with(command)
}

fn files_in(dir: &Path) -> usize {
    dir.read_dir().unwrap().count()
}

#[test]
fn a_result_says_who_played_and_how_it_came_out_and_is_signed() {
    let (home, endpoint) = (tempfile::tempdir().unwrap(), Endpoint::new(ok));
    fs::write(home.path().join("result"), format!("\u{feff}{SECRET}\r\n\r\n")).unwrap();
    fs::write(home.path().join("ticket"), SECRET).unwrap();
    let secrets = ["--result-secret-file", "result", "--ticket-secret-file", "ticket"];
    let server = start_in(home.path(), &[&["--result-url", &endpoint.url], &secrets[..]].concat());
    let showing_ticket = |name| {
        let mint = ["mint-ticket", "--session", "arena", "--identity", name];
        let ticket = run(program(&mint).args(&secrets[2..]).current_dir(&home));
        Options::default().game_version("1.2").ticket(ticket.unwrap())
    };
    let (id, outcome) = play_to_outcome(server.address, ["ada", "bo \"\n"].map(showing_ticket));

    let request = &endpoint.requests(1)[0];
    assert_eq!(request.route, "POST /results?token=hush");
    assert_eq!(request.headers["content-type"], "application/json");
    assert_eq!(request.headers["webhook-id"], id.to_string());
    assert!(is_signed(request, SECRET));
    let expected = json!({
        "id": id.to_string(), "session": "arena", "game_version": "1.2",
        "ended_at": request.json()["ended_at"].as_u64().unwrap(),
        "identities": ["ada", "bo \"\n"], "outcome": outcome, "frame": 30,
        "agreed": [0, 1], "disputed": [], "from_save": true, "recovered": false, "refereed": false,
    });
    assert_eq!(request.json(), expected);
    wait_until(|| server.metric("lockstep_results_posted_total") == 1);
}

#[test]
fn a_result_outlives_an_endpoint_that_is_down_and_a_relay_that_is_killed() {
    let (home, endpoint) = (tempfile::tempdir().unwrap(), Endpoint::new(|| Answer::HangUp));
    let args = ["--result-url", &endpoint.url, "--key-file", "server.key"];
    let server = start_in(home.path(), &args);
    let id = play_and_leave(server.address, "arena");
    wait_until(|| server.metric("lockstep_result_failures_total") >= 1);
    assert_eq!(server.metric("lockstep_results_waiting"), 1);
    drop(server);

    endpoint.answer(|| Answer::With(503, Value::Null));
    let server = start_in(home.path(), &args);
    wait_until(|| server.metric("lockstep_result_failures_total") >= 1);
    endpoint.answer(ok);
    wait_until(|| server.metric("lockstep_results_posted_total") == 1);

    let secret = run(program(&["result-secret"]).args(&args[2..]).current_dir(&home)).unwrap();
    let requests = endpoint.requests(3);
    assert!(requests.iter().all(|it| it.body == requests[0].body && is_signed(it, &secret)));
    assert_eq!(requests[0].json()["id"], id.to_string());
    assert_eq!(requests[0].json()["outcome"], Value::Null);
    assert_eq!(files_in(&home.path().join("server.key.results")), 0);
}

#[cfg(unix)]
#[test]
fn a_silent_endpoint_holds_up_no_match_and_no_exit_and_the_url_alone_keeps_its_results() {
    let (home, endpoint) = (tempfile::tempdir().unwrap(), Endpoint::new(|| Answer::Silence));
    let server = start_in(home.path(), &["--result-url", &endpoint.url]);
    assert!(server.start_log.contains("nobody can check"), "{}", server.start_log);
    for (key, count) in [("hush-1", 1), ("hush-2", 2)] {
        play_and_leave(server.address, key);
        endpoint.requests(count);
    }
    server.terminate();
    let log = server.start_log.clone() + &server.wait();
    assert!(log.contains(r#""waiting":2,"stored":2"#) && !log.contains("hush"), "{log}");

    let other = Endpoint::new(ok);
    let server = start_in(home.path(), &["--result-url", &other.url]);
    play_and_leave(server.address, "arena");
    wait_until(|| server.metric("lockstep_results_posted_total") >= 1);
    assert_eq!(other.requests(1).len(), 1);

    endpoint.answer(ok);
    let server = start_in(home.path(), &["--result-url", &endpoint.url]);
    wait_until(|| server.metric("lockstep_results_posted_total") == 2);
}

#[test]
fn results_wait_in_the_first_place_that_takes_files_or_else_in_memory() {
    let (home, endpoint) = (tempfile::tempdir().unwrap(), Endpoint::new(ok));
    for blocked in ["server.key.results", "lockstep"] {
        fs::write(home.path().join(blocked), "").unwrap();
    }
    let args = ["--result-url", &endpoint.url, "--key-file", "server.key", "--replay-dir", "films"];
    start_in(home.path(), &args);
    assert!(home.path().join("films/results").is_dir());

    let server = start_in(home.path(), &args[..4]);
    assert!(server.start_log.contains("is lost when the relay stops"), "{}", server.start_log);
    let id = play_and_leave(server.address, "arena");
    assert_eq!(endpoint.requests(1)[0].json()["id"], id.to_string());
}

#[test]
fn a_result_that_the_disk_has_refused_is_stored_once_it_can_be() {
    let (home, endpoint) = (tempfile::tempdir().unwrap(), Endpoint::new(|| Answer::HangUp));
    let server = start_in(home.path(), &["--result-url", &endpoint.url, "--result-dir", "queue"]);
    let dir = home.path().join("queue");
    fs::remove_dir(&dir).unwrap();
    let id = play_and_leave(server.address, "arena");
    endpoint.requests(1);
    fs::create_dir(&dir).unwrap();
    wait_until(|| dir.join(format!("{id}.result")).exists());
}

#[test]
fn the_first_formats_file_is_posted_and_one_that_cannot_be_read_is_kept() {
    let (dir, endpoint) = (tempfile::tempdir().unwrap(), Endpoint::new(ok));
    let file = fs::read_to_string(fixture("v1.result")).unwrap();
    for (id, text) in [(1, &file.replace("v1", "v2")[..]), (2, &file[..60]), (0xa1, &file)] {
        fs::write(dir.path().join(format!("{}.result", MatchId(id))), text).unwrap();
    }
    let server = start_in(dir.path(), &["--result-url", &endpoint.url, "--result-dir", "."]);
    wait_until(|| server.metric("lockstep_results_posted_total") >= 1);

    let [request] = &endpoint.requests(1)[..] else { panic!("more than one was posted") };
    assert_eq!(Some(&*request.body), file.lines().nth(1));
    assert_eq!(request.headers["webhook-id"], MatchId(0xa1).to_string());
    assert_eq!(files_in(dir.path()), 2);
}

#[test]
fn a_url_secret_or_directory_that_cannot_work_is_named_at_the_start() {
    let (dir, url) = (tempfile::tempdir().unwrap(), "http://127.0.0.1:1");
    fs::write(dir.path().join("short"), "aHVzaA==").unwrap();
    for (args, why) in [
        (&["127.0.0.1:1"][..], "must start with http://"),
        (&["ftp://127.0.0.1/hush"], "must start with http://"),
        (&["http://127.0.0.1/hush hush"], "no URL"),
        (&["http://:1/hush"], "no host"),
        (&["http://127.0.0.1:77777/hush"], "its port"),
        (&["http://ada:hush@127.0.0.1"], "user name"),
        (&[url, "--result-secret-file", "short"], "at least 24 bytes"),
        (&[url, "--result-dir", "short/below"], "cannot keep results in \"short/below\""),
    ] {
        let mut command = program(&["--listen", "127.0.0.1:0", "--result-url"]);
        command.args(args).current_dir(&dir).env("XDG_STATE_HOME", dir.path());
        let error = run(&mut command).unwrap_err();
        assert!(error.contains(why) && !error.contains("hush"), "{error}");
    }
}

#[cfg(feature = "results-https")]
#[test]
fn https_needs_a_certificate_that_the_system_trusts() {
    use rustls::pki_types::PrivatePkcs8KeyDer;

    let certify = || rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let (home, own) = (tempfile::tempdir().unwrap(), certify());
    let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    #[allow(deprecated, reason = "the build has one provider, so there is none to choose")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let config =
        Arc::new(config.with_single_cert(vec![own.cert.der().clone()], key.into()).unwrap());
    let tls = move |stream| {
        let connection = rustls::ServerConnection::new(Arc::clone(&config)).unwrap();
        rustls::StreamOwned::new(connection, stream)
    };
    let endpoint = Endpoint::on("https", tls, ok);
    let trusting = |pem: String| {
        fs::write(home.path().join("roots.pem"), pem).unwrap();
        let mut command = program(&["--result-url", &endpoint.url, "--result-dir", "queue"]);
        command.current_dir(&home).env("SSL_CERT_FILE", "roots.pem").env_remove("SSL_CERT_DIR");
        command
    };
    let error = run(trusting(String::new()).args(["--listen", "127.0.0.1:0"])).unwrap_err();
    assert!(error.contains("no root certificates"), "{error}");

    let server = Process::start_with(trusting(certify().cert.pem()));
    let id = play_and_leave(server.address, "arena");
    wait_until(|| server.metric("lockstep_result_failures_total") >= 1);
    assert!(endpoint.requests(0).is_empty());
    drop(server);

    let _server = Process::start_with(trusting(own.cert.pem()));
    assert_eq!(endpoint.requests(1)[0].json()["id"], id.to_string());
}

fn posting_to(endpoint: &Endpoint) -> ResultOptions {
    ResultOptions::new(&endpoint.url, SECRET.parse().unwrap())
}

fn embedded(port: u16, options: ResultOptions) -> Server {
    let (address, key) = (([127, 0, 0, 1], port).into(), SecretKey::from_secret([1; 32]));
    Server::bind(address, quick_config(), &key).unwrap().post_results(options).unwrap()
}

#[test]
fn a_result_is_stored_at_once_and_posted_when_its_referee_is_done() {
    let (dir, endpoint) = (tempfile::tempdir().unwrap(), Endpoint::new(ok));
    let (release, stuck) = std::sync::mpsc::channel();
    let stuck = Mutex::new(stuck);
    let server = embedded(0, posting_to(&endpoint).queue_dir(dir.path()));
    let server =
        server.referee(move |_| stuck.lock().unwrap().recv().ok(), |_| {}).spawn().unwrap();
    let id = play_and_leave(server.local_addr(), "arena");
    wait_until(|| dir.path().join(format!("{id}.result")).exists());
    assert!(endpoint.requests(0).is_empty());

    release.send(Sum::default()).unwrap();
    assert_eq!(endpoint.requests(1)[0].json()["refereed"], true);
}

#[test]
fn a_result_is_refereed_only_if_the_referee_has_seen_the_end() {
    let panics = Sum { panics_at: Some(lockstep_client::Frame(5)), ..Sum::default() };
    for (game, refereed) in [(Some(Sum::default()), true), (None, false), (Some(panics), false)] {
        let endpoint = Endpoint::new(ok);
        let server = embedded(0, posting_to(&endpoint));
        let server = server.referee(move |_| game.clone(), |_| {}).spawn().unwrap();
        play_and_leave(server.local_addr(), "left");
        assert_eq!(endpoint.requests(1)[0].json()["refereed"], refereed);

        let (_, outcome) = play_to_outcome(server.local_addr(), Default::default());
        let result = endpoint.requests(2)[1].json();
        assert_eq!((&result["outcome"], &result["frame"]), (&outcome.into(), &30.into()));
        assert_eq!(result["agreed"], json!([0, 1]));
        assert!(!refereed || result["refereed"] == true);
    }
}

#[test]
fn a_match_that_outlives_its_relay_has_one_result_which_says_so() {
    let endpoint = Endpoint::new(ok);
    let first = embedded(0, posting_to(&endpoint)).spawn().unwrap();
    let address = first.local_addr();
    let mut players = Player::pair(address, "arena");
    play_to(&mut players, 30);
    drop(first);

    let second = embedded(address.port(), posting_to(&endpoint)).spawn().unwrap();
    finish(&mut players, 60);
    wait_until(|| second.handle().stats().matches_ended == 1);
    drop(second);
    let [request] = &endpoint.requests(1)[..] else { panic!("more than one was posted") };
    assert_eq!(request.json()["recovered"], true);
}
