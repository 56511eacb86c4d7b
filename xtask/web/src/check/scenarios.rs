//! What is checked in each browser. A scenario returns a line about what it has seen.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::Router;
use lockstep_client::{Pacing, Playback, Replay, Save, State};
use lockstep_server::{Config, Server, WebOptions, random_key};
use probe::{Mix, Plan};

use super::Setting;
use super::browser::Kind;
use super::certificate::Certificate;
use super::path::Weather;
use super::stage::{ANY_PORT, Script, Stage, wait_for};
use super::tab::{Order, Tab, Task, TaskKind};

const WEB_TRANSPORT: &str = "webtransport";
const WEB_SOCKET: &str = "websocket";
const BAD: Weather =
    Weather { round_trip: Duration::from_millis(100), loss_percent: 5, drops_udp: false };
const MEBIBYTE: u32 = 1 << 20;
/// A hidden tab without frames would let the bot run none, or one a second.
const MIN_FRAMES_PER_SECOND: f64 = 50.0;

type Scenario = fn(&Setting) -> Result<String>;

pub const SCENARIOS: &[(&str, Scenario)] = &[
    ("webtransport", |it| plain(it, WEB_TRANSPORT)),
    ("websocket", |it| plain(it, WEB_SOCKET)),
    ("fallback", fallback),
    ("lossy-webtransport", |it| lossy(it, WEB_TRANSPORT)),
    ("lossy-websocket", |it| lossy(it, WEB_SOCKET)),
    ("snapshot-webtransport", |it| snapshots(it, WEB_TRANSPORT)),
    ("snapshot-websocket", |it| snapshots(it, WEB_SOCKET)),
    ("hidden", |it| hidden(it, TaskKind::Online, Duration::from_secs(60))),
    ("covered", covered),
    ("reload", reload),
    ("restart-webtransport", |it| restart(it, WEB_TRANSPORT)),
    ("restart-websocket", |it| restart(it, WEB_SOCKET)),
    ("move-webtransport", |it| moves(it, WEB_TRANSPORT)),
    ("move-websocket", |it| moves(it, WEB_SOCKET)),
    ("certificate", certificate),
    ("errors", errors),
    ("offline", offline),
    ("demo", demo),
    #[cfg(feature = "bevy")]
    ("bevy", |it| hidden(it, TaskKind::Bevy, Duration::from_secs(20))),
];

/// A match that can use no other carrier.
fn over(carrier: &str) -> Script {
    let mut script = Script::default();
    match carrier {
        WEB_SOCKET => script.scheme = "ws",
        _ => script.task.lacks = Some("WebSocket"),
    }
    script
}

/// The WebSocket is here the one that a browser without WebTransport falls back on.
fn plain(setting: &Setting, carrier: &str) -> Result<String> {
    let mut script = Script::default();
    script.task.lacks = (carrier == WEB_SOCKET).then_some("WebTransport");
    let mut stage = Stage::start(setting, script)?;
    let agreed = stage.finish(carrier)?;
    let (before, time) = (stage.path.bytes(), Duration::from_secs(3));
    stage.play_for(time)?;
    let rate = (stage.path.bytes() - before) as f64 / time.as_secs_f64() / 1000.0;
    Ok(format!("{agreed}; {rate:.1} kB/s of payload, both ways together"))
}

/// A network that has no UDP from the start, and one that loses it in mid-match.
fn fallback(setting: &Setting) -> Result<String> {
    let weather = Weather { drops_udp: true, ..Weather::default() };
    let mut stage = Stage::start(setting, Script { weather, ..Script::default() })?;
    stage.finish(WEB_SOCKET)?;
    stage.path.drop_udp(false);
    stage.reload()?;
    stage.finish(WEB_TRANSPORT)?;

    stage.path.drop_udp(true);
    let start = Instant::now();
    stage.until_carried_by(WEB_SOCKET)?;
    let seconds = start.elapsed().as_secs_f64();
    Ok(format!("{}; it moved in {seconds:.1} s", stage.finish(WEB_SOCKET)?))
}

/// Both pacings, with commands of 8 kB.
fn lossy(setting: &Setting, carrier: &str) -> Result<String> {
    let notes = [Pacing::Rollback, Pacing::RunAhead].map(|pacing| {
        let mut script = Script { weather: BAD, ..over(carrier) };
        script.config.session.pacing = pacing;
        script.config.session.max_command_bytes_per_second = 32_000;
        script.task.plan = Plan { commands: 4, command_bytes: 8000, ..Plan::default() };
        let agreed = Stage::start(setting, script).and_then(|mut stage| stage.finish(carrier));
        Ok(format!("{pacing}: {}", agreed.context(pacing)?))
    });
    Ok(notes.into_iter().collect::<Result<Vec<_>>>()?.join("; "))
}

/// Each player in turn loses its state, and only the other has one.
fn snapshots(setting: &Setting, carrier: &str) -> Result<String> {
    let mut script = Script { weather: BAD, ..over(carrier) };
    script.config.session.snapshot_late_join = true;
    script.config.session.history_limit_frames = 60;
    script.task.plan.state_bytes = MEBIBYTE;
    let mut stage = Stage::start(setting, script)?;
    stage.finish(carrier)?;

    let start = Instant::now();
    stage.restart_bot()?;
    let (up, peak) = (start.elapsed().as_secs_f64(), stage.page().status.peak_round_trip_ms);
    stage.finish(carrier)?;
    ensure!(stage.bot().snapshots > 0, "the bot was given no snapshot");
    ensure!(stage.page().status.bytes_sent > MEBIBYTE.into(), "the snapshot was not the page's");

    let start = Instant::now();
    stage.reload()?;
    let down = start.elapsed().as_secs_f64();
    let agreed = stage.finish(carrier)?;
    ensure!(stage.page().status.snapshots > 0, "the page was given no snapshot");
    Ok(format!(
        "{agreed}; back in play after {up:.1} s from the page, whose round trip reached {peak} ms, and {down:.1} s to it"
    ))
}

fn hidden(setting: &Setting, kind: TaskKind, time: Duration) -> Result<String> {
    let mut script = Script::default();
    script.task.kind = kind;
    let mut stage = Stage::start(setting, script)?;
    stage.finish(WEB_TRANSPORT)?;
    stage.tab.order(Order::Hide);
    stage.until("a hidden tab", |page, _| page.is_hidden)?;
    let (lost_before, rate) = (stage.bot().peers_lost, stage.play_for(time)?);
    ensure!(stage.page().is_hidden, "the tab has not stayed hidden");
    ensure!(stage.bot().peers_lost == lost_before, "the hidden tab has lost its connection");
    ensure!(rate >= MIN_FRAMES_PER_SECOND, "the bot has run only {rate:.1} frames a second");
    stage.tab.order(Order::Show);
    stage.until("a visible tab", |page, _| !page.is_hidden)?;
    if kind != TaskKind::Online {
        stage.reload()?;
    }
    let agreed = stage.finish(WEB_TRANSPORT)?;
    Ok(format!("{agreed}; the bot ran {rate:.1} frames a second for {time:?}"))
}

fn covered(setting: &Setting) -> Result<String> {
    let mut script = Script::default();
    script.task.is_throttled = true;
    let mut stage = Stage::start(setting, script)?;
    let agreed = stage.finish(WEB_TRANSPORT)?;
    let rate = stage.play_for(Duration::from_secs(5))?;
    ensure!(rate >= MIN_FRAMES_PER_SECOND, "the bot has run only {rate:.1} frames a second");
    Ok(format!("{agreed}; the bot ran {rate:.1} frames a second"))
}

/// The session is full, so only the page's own token gets it back in.
fn reload(setting: &Setting) -> Result<String> {
    let mut script = Script::default();
    script.task.plan = Plan { commands: 3, command_bytes: 10, ..Plan::default() };
    let mut stage = Stage::start(setting, script)?;
    // The first page does nothing as it is unloaded. Each later one does what was set before its load.
    for (drops, disconnects) in [(true, false), (false, true), (false, false)] {
        stage.finish(WEB_TRANSPORT)?;
        stage.tab.mailbox().task.drops_on_unload = drops;
        stage.tab.mailbox().task.disconnects_on_unload = disconnects;
        stage.tab.mailbox().task.resumes = disconnects;
        stage.reload()?;
    }
    stage.finish(WEB_TRANSPORT)?;
    stage.reload_out_of_reach()?;
    stage.finish(WEB_TRANSPORT)
}

/// The new relay has another certificate.
fn restart(setting: &Setting, carrier: &str) -> Result<String> {
    let mut script = over(carrier);
    script.task.plan = Plan { commands: 10, command_bytes: 10, ..Plan::default() };
    let mut stage = Stage::start(setting, script)?;
    stage.play_frames(60)?;
    stage.restart_relay(Duration::from_secs(1))?;
    let start = Instant::now();
    stage.play_frames(1)?;
    let seconds = start.elapsed().as_secs_f64();
    let agreed = stage.finish(carrier)?;
    ensure!(stage.page().status.reconnects > 0, "the page has noticed nothing");
    Ok(format!("{agreed}; play went on {seconds:.1} s after the new relay had started"))
}

/// A planned move, and then a death of the relay that the match has moved to. The page is reloaded at the
/// end, and is still given the first relay's URL.
fn moves(setting: &Setting, carrier: &str) -> Result<String> {
    let mut script = over(carrier);
    script.task.plan = Plan { commands: 10, command_bytes: 10, ..Plan::default() };
    let mut stage = Stage::start(setting, script)?;
    stage.move_to_standby(true)?;
    let time = stage.move_to_standby(false)?;
    let agreed = stage.finish(carrier)?;
    stage.reload()?;
    Ok(format!("{agreed}; the standby took over {time:.1?} after the relay's death"))
}

/// Firefox lets an exception for a certificate count on TCP alone.
fn certificate(setting: &Setting) -> Result<String> {
    let has_quic = setting.browser.kind == Kind::Chromium;
    let script =
        Script { scheme: "https", certificate: Some(Certificate::new()?), ..Script::default() };
    let mut stage = Stage::start(setting, script)?;
    if has_quic {
        stage.finish(WEB_TRANSPORT)?;
        stage.path.drop_udp(true);
    }
    let carriers = if has_quic { "both carriers" } else { "a WebSocket" };
    Ok(format!("{} over {carriers}", stage.finish(WEB_SOCKET)?))
}

fn errors(setting: &Setting) -> Result<String> {
    let relay = |options| {
        let server = Server::bind(ANY_PORT, Config::default(), &random_key()?)?;
        let server = server.serve_web(ANY_PORT, options)?.spawn()?;
        anyhow::Ok((server.web_addr().context("no web address")?, server))
    };
    let certificate = Certificate::new()?;
    let (choosy, _running) = relay(WebOptions::default().allow_origin("https://game.example"))?;
    let (untrusted, _running) = relay(certificate.options())?;
    let tab = Tab::open(setting, Task::default(), Router::new(), None)?;
    let site = tab.site;
    let cases = [
        (String::new(), "in a browser it is like https://".into()),
        (choosy.to_string(), "in a browser it is like https://".into()),
        (format!("http://{choosy}"), format!("does not allow pages from http://{site}")),
        (format!("https://{untrusted}"), "a certificate which this browser trusts".into()),
        (format!("http://{site}/nothing"), "HTTP status 404, but it is not a relay".into()),
    ];
    let mut earlier_page = String::new();
    for (url, expected) in &cases {
        tab.mailbox().task.plan =
            Plan { relay: url.clone(), is_impatient: true, ..Plan::default() };
        if !earlier_page.is_empty() {
            tab.order(Order::Reload);
        }
        let error;
        (earlier_page, error) = wait_for(&tab, |page| {
            let error = page.check().err().filter(|_| page.loaded_at != earlier_page)?;
            Some((page.loaded_at.clone(), error.to_string()))
        })?;
        ensure!(error.contains(expected), "{url:?} gives the error {error:?}");
    }
    Ok(format!("{} errors name their causes", cases.len()))
}

/// The page's replay and save are opened here, by native code.
fn offline(setting: &Setting) -> Result<String> {
    let task = Task { kind: TaskKind::Offline, ..Task::default() };
    let tab = Tab::open(setting, task, Router::new(), None)?;
    let files = wait_for(&tab, |page| page.check().map(|()| page.souvenirs.clone()).transpose())??;
    let (replay, save) = (Replay::parse(&files.replay)?, Save::parse(&files.save)?);
    ensure!(!replay.is_cut_short(), "the replay is cut short");

    let (mut game, mut state) = (Mix::default(), Vec::new());
    let mut playback = Playback::new(replay, &mut game)?;
    playback.seek(&mut game, save.frame())?;
    game.write_state(&mut state);
    ensure!(
        playback.frame() == save.frame() && state == save.state(),
        "the replay does not lead to the save"
    );
    Ok(format!("the replay leads to the save at frame {}", save.frame()))
}

fn demo(setting: &Setting) -> Result<String> {
    let (_relay, routes) = crate::demo::start(&setting.demo, ANY_PORT)?;
    let tab =
        Tab::open(setting, Task { kind: TaskKind::DemoTour, ..Task::default() }, routes, None)?;
    wait_for(&tab, |page| page.check().map(|()| page.has_toured.then_some(())).transpose())??;
    Ok("a refusal, the lobby, chat, a spectator, a pause, a winner and a rematch".into())
}
