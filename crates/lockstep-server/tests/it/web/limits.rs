//! What a browser, or a crowd of them, may cost the relay.

use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};

use futures_util::SinkExt;
use lockstep_client::RefusalReason;
use lockstep_link::Connector;
use quinn::crypto::rustls::QuicClientConfig;
use tokio_tungstenite::tungstenite::Message;
use web_transport_quinn::proto::{ConnectRequest, ConnectResponse, Settings};

use super::*;
use crate::player::{PATIENCE, play_until};

fn config_with(change: impl FnOnce(&mut lockstep_server::Limits)) -> Config {
    let mut config = quick_config();
    change(&mut config.limits);
    config
}

#[test]
fn a_browsers_link_counts_against_its_address_with_the_udp_clients_there() {
    for carrier in CARRIERS {
        let config = config_with(|limits| limits.max_connections_per_address = 2);
        let (server, web) = serve(config, WebOptions::default());
        let mut natives = Player::pair(server.local_addr(), "first");
        play_to(&mut natives, 10);
        let mut browser = [join(open(carrier, web, &[]).unwrap(), "second", Options::default())];
        play_until(&mut browser, Player::is_answered);
        assert_eq!(
            browser[0].refusal.as_ref().map(|it| it.reason),
            Some(RefusalReason::TooManyFromAddress)
        );
    }
}

#[test]
fn behind_a_trusted_proxy_each_browser_counts_by_its_own_address() {
    let config = config_with(|limits| limits.max_connections_per_address = 2);
    let from = |address| [("x-forwarded-for", address)];
    let (_server, web) = serve(config.clone(), WebOptions::default().trust_proxy("127.0.0.0/8"));
    let addresses = ["192.0.2.1", "192.0.2.1", "192.0.2.2", "192.0.2.2"];
    let mut players = addresses.map(|address| {
        join(open(Carrier::WebSocket, web, &from(address)).unwrap(), address, Options::default())
    });
    play_to(&mut players, 10);
    let _replacements = addresses.map(|it| open(Carrier::WebSocket, web, &from(it)).unwrap());
    assert!(open(Carrier::WebSocket, web, &from("198.51.100.1, 192.0.2.1")).is_err());
    for line in ["192.0.2.2", "é, 192.0.2.2"] {
        let (status, body) = block_on(stand_in::ask(web, &from(line))).unwrap();
        assert_eq!((status, body["refusal"].as_str()), (503, Some("too-many-from-address")));
    }

    let (_server, web) = serve(config, WebOptions::default());
    let _pipes = addresses.map(|it| open(Carrier::WebSocket, web, &from(it)).unwrap());
    assert!(open(Carrier::WebSocket, web, &from("192.0.2.3")).is_err(), "no proxy is trusted");
}

#[test]
fn open_connections_without_a_link_are_capped_and_time_out() {
    let config = config_with(|limits| (limits.max_connections, limits.join_timeout_ms) = (2, 3000));
    let (server, web) = serve(config, WebOptions::default());
    let client = block_on(stand_in::pinning_client(web)).unwrap();
    let mut pipes: Vec<_> =
        CARRIERS.repeat(2).iter().map(|&it| open(it, web, &[]).unwrap()).collect();
    assert!(block_on(stand_in::open_session(&client, web, &[])).is_err());
    assert!(open(Carrier::WebSocket, web, &[]).is_err());
    assert_eq!(server.handle().stats().web_connections_refused, 2);

    // Requests for a cookie are answered, and still keep no connection open.
    let request = handshake_request();
    wait_until(|| {
        pipes.iter_mut().for_each(|pipe| pipe.send(&request));
        pipes.iter().all(StandIn::is_closed)
    });
    wait_until(|| open(Carrier::WebTransport, web, &[]).is_ok());
}

#[test]
fn half_open_connections_are_capped_and_time_out_while_a_match_goes_on() {
    let (server, web) =
        serve(config_with(|limits| limits.join_timeout_ms = 3000), WebOptions::default());
    let mut players =
        CARRIERS.map(|it| join(open(it, web, &[]).unwrap(), "calm", Options::default()));
    let stats = || server.handle().stats();
    wait_until(|| stats().web_half_open == 0);
    let mut crowd: Vec<_> = (0..100).map(|_| TcpStream::connect(web).unwrap()).collect();
    crowd.iter_mut().for_each(|stream| _ = stream.write_all(b"GET / HTTP/1.1\r\n"));
    play_until(&mut players, |_| stats().web_connections_refused == 36);
    assert_eq!(stats().web_half_open, 64);

    play_until(&mut players, |_| stats().web_half_open == 0);
    for stream in &mut crowd {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap_or(0), 0);
    }
    finish(&mut players, 30);
}

fn handshake_request() -> Vec<u8> {
    let version = lockstep_proto::wire::PROTOCOL_VERSION;
    let (mut connector, mut request) =
        (Connector::new(ANY_PORT.into(), version, None, [1; 32]), Vec::new());
    connector.poll_transmit(lockstep_server::Time::ZERO, &mut request).unwrap();
    request
}

async fn raw_socket(web: SocketAddr) -> tokio_tungstenite::WebSocketStream<tokio::net::TcpStream> {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    tokio_tungstenite::client_async("ws://relay/", socket.connect(web).await.unwrap())
        .await
        .unwrap()
        .0
}

#[test]
fn a_web_socket_that_is_not_read_loses_its_stale_datagrams_and_holds_nobody_up() {
    let (server, web) =
        serve(config_with(|limits| limits.join_timeout_ms = 60_000), WebOptions::default());
    let mut players =
        CARRIERS.map(|it| join(open(it, web, &[]).unwrap(), "calm", Options::default()));
    let (mut deaf, request) = (block_on(raw_socket(web)), Message::binary(handshake_request()));
    let stats = || server.handle().stats();
    wait_until(|| {
        players.iter_mut().for_each(Player::step);
        (0..50).for_each(|_| block_on(deaf.send(request.clone())).unwrap());
        stats().web_datagrams_stale > 1000
    });
    let kept = stats().carriers[&Carrier::WebSocket].datagrams_sent - stats().web_datagrams_stale;
    assert!(kept < 30_000, "{kept} datagrams are in some buffer");
    finish(&mut players, 30);
}

/// The stream that opens a session is read for as long as that lasts. A capsule that closes it and has no
/// code is never taken off it.
#[test]
fn a_sessions_own_stream_cannot_fill_the_relays_memory() {
    let (folder, pair) = (tempfile::tempdir().unwrap(), certificates::new_pair());
    let config = config_with(|limits| limits.join_timeout_ms = 1500);
    let (_server, web) = serve(config, certificates::store(folder.path(), &pair.chain, &pair.key));
    let taken = block_on(async {
        let mut tls = pair.trusting_client()?;
        tls.alpn_protocols = vec![b"h3".into()];
        let tls = std::sync::Arc::new(QuicClientConfig::try_from(tls)?);
        let endpoint = quinn::Endpoint::client(ANY_PORT.into())?;
        let connection =
            endpoint.connect_with(quinn::ClientConfig::new(tls), web, "relay")?.await?;
        let (mut settings, mut control) = (Settings::default(), connection.open_uni().await?);
        settings.enable_webtransport(1);
        settings.write(&mut control).await?;
        let (mut stream, mut answer) = connection.open_bi().await?;
        ConnectRequest::new(url::Url::parse("https://relay/")?).write(&mut stream).await?;
        ConnectResponse::read(&mut answer).await?;

        stream.write_all(&[0, 3, 0x68, 0x43, 0]).await?;
        let (frame, mut taken) = ([&[0, 0x44, 0][..], &[0; 1024]].concat(), 0);
        while taken < 1 << 20 && stream.write_all(&frame).await.is_ok() {
            taken += frame.len();
        }
        Outcome::Ok(taken)
    });
    assert!((1..=32 << 10).contains(taken.as_ref().unwrap()), "{taken:?}");
}

#[test]
fn what_is_no_datagram_closes_a_web_socket_and_junk_harms_neither_port() {
    let (_server, web) =
        serve(config_with(|limits| limits.join_timeout_ms = 600_000), WebOptions::default());
    for message in [Message::text("hello"), Message::binary(vec![0; 1201])] {
        let mut socket = block_on(raw_socket(web));
        block_on(socket.send(message)).unwrap();
        let end = block_on(async {
            tokio::time::timeout(PATIENCE, futures_util::StreamExt::next(&mut socket)).await
        });
        assert!(matches!(end, Ok(None | Some(Err(_)))), "{end:?}");
    }
    let udp = UdpSocket::bind(ANY_PORT).unwrap();
    for len in [0, 1, 21, 1200, 1400] {
        udp.send_to(&vec![0xc3; len], web).unwrap();
        TcpStream::connect(web).unwrap().write_all(&vec![0x16; len]).unwrap();
    }
    finish(
        &mut CARRIERS.map(|it| join(open(it, web, &[]).unwrap(), "after", Options::default())),
        30,
    );
}

#[cfg(target_os = "linux")]
#[test]
fn the_program_raises_its_limit_on_open_files_and_warns_if_that_is_not_enough() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    use crate::process::{PROGRAM, command_without_settings};

    let mut child = command_without_settings("prlimit", &["--nofile=100:1000", PROGRAM])
        .args(["--listen", "127.0.0.1:0", "--web-listen", "127.0.0.1:0", "--log-format", "json"])
        .env("LOCKSTEP_LIMITS_MAX_CONNECTIONS", "300")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let warning = log
        .take_while(|line| !line.contains("web_address"))
        .find(|line| line.contains("raise the limit on open files"));
    child.kill().unwrap();
    child.wait().unwrap();
    let warning = warning.expect("there is no warning");
    assert!(warning.contains(r#""allowed":1000,"needed":1600"#), "{warning}");
}
