//! The relay's side of serving browsers, with native stand-ins for them. `cargo xtask browser` has real ones.

mod certificates;
mod donors;
mod limits;
mod stand_in;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use lockstep_client::{Carrier, Client, Entry, Options, Transport};
use lockstep_server::{Config, Server, ServerThread, WebOptions, random_key};
use stand_in::{Headers, Outcome, StandIn};

use crate::player::{Player, finish, play_to, quick_config, wait_until};
use crate::process::Process;

const CARRIERS: [Carrier; 2] = [Carrier::WebTransport, Carrier::WebSocket];
const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

/// Runs `future` beside the tasks of all the stand-ins.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Handle> = LazyLock::new(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let handle = runtime.handle().clone();
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        handle
    });
    RUNTIME.block_on(future)
}

fn serve(config: Config, options: WebOptions) -> (ServerThread, SocketAddr) {
    let server = Server::bind(ANY_PORT.into(), config, &random_key().unwrap()).unwrap();
    let server = server.serve_web(ANY_PORT.into(), options).unwrap().spawn().unwrap();
    let address = server.web_addr().unwrap();
    (server, address)
}

fn open(carrier: Carrier, web: SocketAddr, headers: Headers<'_>) -> Outcome<StandIn> {
    block_on(StandIn::open(carrier, web, headers))
}

fn join(transport: impl Transport + 'static, key: &str, options: Options) -> Player {
    Player::new(Client::with_transport(transport, Entry::Join(key), options))
}

/// The settings make messages that need several datagrams each way, and a stand-in checks their size.
#[test]
fn both_carriers_play_in_one_match_with_udp() {
    let (server, web) = serve(quick_config(), WebOptions::default());
    let options = Options::default()
        .players(3)
        .settings(Vec::from_iter((0..4000_u32).map(|it| (it * it / 7) as u8)));
    let mut players =
        Vec::from(CARRIERS.map(|it| join(open(it, web, &[]).unwrap(), "all", options.clone())));
    players.push(Player::new(Client::join(server.local_addr(), "all", options)));
    play_to(&mut players, 30);

    let stats = server.handle().stats();
    assert_eq!(stats.carriers.len(), 3);
    assert!(
        stats.carriers.values().all(|it| it.connections == 1 && it.bytes_sent > 4000),
        "{stats:?}"
    );
    finish(&mut players, 30);
    wait_until(|| server.handle().stats().carriers.values().all(|it| it.connections == 0));
}

/// Sends on the second once its flag is set, and reads both.
struct Moving([StandIn; 2], std::sync::Arc<std::sync::OnceLock<()>>);

impl Transport for Moving {
    fn now(&self) -> std::time::Duration {
        self.0[0].now()
    }

    fn send(&mut self, datagram: &[u8]) {
        self.0[usize::from(self.1.get().is_some())].send(datagram);
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        self.0.iter_mut().find_map(|it| it.receive(buffer))
    }
}

#[test]
fn a_link_moves_from_a_web_socket_to_web_transport_without_a_handshake() {
    let (server, web) = serve(quick_config(), WebOptions::default());
    let pipes = [Carrier::WebSocket, Carrier::WebTransport].map(|it| open(it, web, &[]).unwrap());
    let has_moved = std::sync::Arc::default();
    let browser =
        join(Moving(pipes, std::sync::Arc::clone(&has_moved)), "move", Options::default());
    let mut players = [browser, Player::join(server.local_addr(), "move")];
    let on = |carrier| server.handle().stats().carriers[&carrier].connections;
    play_to(&mut players, 30);
    assert_eq!((on(Carrier::WebSocket), on(Carrier::WebTransport)), (1, 0));

    has_moved.set(()).unwrap();
    play_to(&mut players, 90);
    assert_eq!((on(Carrier::WebSocket), on(Carrier::WebTransport)), (0, 1));
    finish(&mut players, 30);
}

#[test]
fn only_pages_from_a_listed_origin_get_in() {
    let (server, web) =
        serve(quick_config(), WebOptions::default().allow_origin("https://game.example"));
    let (own, other) =
        ([("origin", "https://game.example")], [("origin", "https://other.example")]);
    for carrier in CARRIERS {
        assert!(open(carrier, web, &own).is_ok());
        assert!(open(carrier, web, &other).is_err() && open(carrier, web, &[]).is_err());
    }
    let (status, body) = block_on(stand_in::ask(web, &other)).unwrap();
    assert_eq!((status, body.to_string().as_str()), (403, r#"{"refusal":"origin"}"#));
    assert_eq!(server.handle().stats().web_origins_refused, 5);
}

#[test]
fn a_stopped_server_has_freed_both_ports() {
    let (server, web) = serve(quick_config(), WebOptions::default());
    let pipes = CARRIERS.map(|carrier| open(carrier, web, &[]).unwrap());
    let next = || {
        Server::bind(ANY_PORT.into(), quick_config(), &random_key()?)?
            .serve_web(web, WebOptions::default())
    };
    assert!(next().unwrap_err().to_string().starts_with(&format!("cannot listen on {web}")));
    drop(server);
    next().unwrap();
    wait_until(|| pipes.iter().all(StandIn::is_closed));
}

#[test]
fn the_program_serves_browsers_and_its_metrics_tell_the_carriers_apart() {
    let server = Process::start(&[
        "--web-listen",
        "127.0.0.1:0",
        "--web-origin",
        "https://a.example,https://b.example",
    ]);
    let (web, origin) = (server.web.unwrap(), [("origin", "https://b.example")]);
    assert!(open(Carrier::WebSocket, web, &[]).is_err());
    let mut players =
        CARRIERS.map(|it| join(open(it, web, &origin).unwrap(), "flags", Options::default()));
    play_to(&mut players, 30);
    let of = |name: &str, carrier: &str| {
        server.metric(&format!("lockstep_carrier_{name}{{carrier=\"{carrier}\"}}"))
    };
    assert_eq!(["udp", "webtransport", "websocket"].map(|it| of("connections", it)), [0, 1, 1]);
    assert!(of("sent_bytes_total", "websocket") > 0 && of("datagrams_received_total", "udp") == 0);
    assert_eq!(server.metric("lockstep_web_origins_refused_total"), 1);
    finish(&mut players, 30);
}
