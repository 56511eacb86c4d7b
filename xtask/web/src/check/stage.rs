//! A match of one browser and one native bot, on a relay in this process.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use axum::Router;
use lockstep_client::Client;
use lockstep_server::{Config, SecretKey, Server, ServerThread, Standby, WebOptions, random_key};
use probe::{Plan, Player, Status};

use super::Setting;
use super::certificate::Certificate;
use super::path::{Path, Weather};
use super::tab::{Order, Report, Tab, Task};

/// Only a scenario that has failed waits this long for one step.
const PATIENCE: Duration = Duration::from_secs(90);
const CALL_INTERVAL: Duration = Duration::from_millis(4);
pub const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// How a match differs from the plainest.
#[derive(Debug)]
pub struct Script {
    pub config: Config,
    pub weather: Weather,
    /// That of the URL that the page is given.
    pub scheme: &'static str,
    /// The page's task. Its plan, but for the relay, is the bot's too.
    pub task: Task,
    /// The relay's, which the browser trusts.
    pub certificate: Option<Certificate>,
}

impl Default for Script {
    fn default() -> Self {
        let mut config = Config::default();
        config.session.checksum_interval_frames = 20;
        // Nothing is made up for a late player, so a browser that is slow stalls the bot.
        config.session.input_substitution_grace_frames = 0;
        let (weather, task) = Default::default();
        Self { config, weather, scheme: "http", task, certificate: None }
    }
}

enum Bot {
    Plain(Box<Player>),
    #[cfg(feature = "bevy")]
    Bevy(Box<probe::bevy_app::Headless>),
}

pub struct Stage {
    pub tab: Tab,
    pub path: Path,
    bot: Bot,
    relay: Option<ServerThread>,
    /// For native clients, and for browsers.
    addresses: (SocketAddr, SocketAddr),
    key: SecretKey,
    script: Script,
}

impl Stage {
    /// Returns once both players are in live play.
    pub fn start(setting: &Setting, script: Script) -> Result<Self> {
        let key = random_key()?;
        let relay = start_relay(&script, &key, (ANY_PORT, ANY_PORT))?;
        let addresses = (relay.local_addr(), relay.web_addr().context("no web address")?);
        let path = Path::to(addresses.1, script.weather)?;
        let mut task = script.task.clone();
        let plan = Plan { relay: addresses.0.to_string(), ..task.plan.clone() };
        let bot = match task.kind {
            #[cfg(feature = "bevy")]
            super::tab::TaskKind::Bevy => {
                Bot::Bevy(Box::new(probe::bevy_app::Headless::join(&plan)?))
            }
            _ => Bot::Plain(Box::new(Player::join(&plan)?)),
        };
        task.plan.relay = format!("{}://{}", script.scheme, path.address);
        let trusted = script.certificate.as_ref().map(|it| (it, path.address.port()));
        let tab = Tab::open(setting, task, Router::new(), trusted)?;
        let mut stage = Self { tab, path, bot, relay: Some(relay), addresses, key, script };
        stage.until_both_run()?;
        Ok(stage)
    }

    pub fn page(&self) -> Report {
        self.tab.mailbox().report.clone()
    }

    pub fn bot(&self) -> &Status {
        match &self.bot {
            Bot::Plain(player) => &player.status,
            #[cfg(feature = "bevy")]
            Bot::Bevy(app) => app.status(),
        }
    }

    /// Plays until `is_done` says so of the page and the bot. It fails if either of them does.
    pub fn until(&mut self, what: &str, is_done: impl Fn(&Report, &Status) -> bool) -> Result<()> {
        let start = Instant::now();
        loop {
            match &mut self.bot {
                Bot::Plain(player) => player.step(),
                #[cfg(feature = "bevy")]
                Bot::Bevy(app) => app.step(),
            }
            let (mailbox, bot) = (self.tab.mailbox(), self.bot());
            let page = &mailbox.report;
            page.check().with_context(|| format!("the page has failed before {what}"))?;
            if let Some(error) = &bot.error {
                bail!("the bot has failed before {what}: {error}");
            }
            if is_done(page, bot) {
                return Ok(());
            }
            let frames = (page.status.frame, bot.frame);
            ensure!(start.elapsed() < PATIENCE, "never reached: {what}; the frames are {frames:?}");
            drop(mailbox);
            std::thread::sleep(CALL_INTERVAL);
        }
    }

    pub fn until_both_run(&mut self) -> Result<()> {
        self.until("live play", |page, bot| {
            page.status.is_running && bot.is_running && bot.frame > 0
        })
    }

    pub fn until_carried_by(&mut self, carrier: &str) -> Result<()> {
        self.until(carrier, |page, _| page.status.carrier.as_deref() == Some(carrier))
    }

    pub fn play_frames(&mut self, frames: u32) -> Result<()> {
        let end = self.bot().frame + frames;
        self.until("the last frame", |page, bot| page.status.frame >= end && bot.frame >= end)
    }

    /// Returns the bot's frames a second.
    pub fn play_for(&mut self, time: Duration) -> Result<f64> {
        let (start, first) = (Instant::now(), self.bot().frame);
        self.until("the end of the wait", |_, _| start.elapsed() >= time)?;
        Ok(f64::from(self.bot().frame - first) / time.as_secs_f64())
    }

    /// Returns once the new page is in live play in the slot that the old one had.
    pub fn reload(&mut self) -> Result<()> {
        let before = self.page();
        self.tab.mailbox().task.plan.commands = 0;
        self.tab.order(Order::Reload);
        self.until("live play after a reload", |page, _| {
            page.loaded_at != before.loaded_at && page.status.is_running
        })?;
        ensure!(self.page().status.slot == before.status.slot, "the page has another slot");
        Ok(())
    }

    /// Reloads the page while it cannot reach the relay, and returns once it has given up.
    pub fn reload_out_of_reach(&mut self) -> Result<()> {
        let plan = self.tab.mailbox().task.plan.clone();
        self.tab.mailbox().task.plan = Plan {
            relay: format!("http://{}/nothing", self.tab.site),
            is_impatient: true,
            ..plan.clone()
        };
        self.tab.order(Order::Reload);
        wait_for(&self.tab, |page| page.check().err())?;
        let before = self.page().loaded_at;
        self.tab.mailbox().task.plan = plan;
        self.tab.order(Order::Reload);
        wait_for(&self.tab, |page| (page.loaded_at != before).then_some(()))?;
        self.until_both_run()
    }

    /// Replaces the bot by a new one with its token and no state.
    pub fn restart_bot(&mut self) -> Result<()> {
        #[cfg_attr(not(feature = "bevy"), expect(irrefutable_let_patterns))]
        let Bot::Plain(old) = &mut self.bot else { bail!("only a plain bot restarts") };
        let (token, plan) = (old.client.token().context("the bot has no token")?, Plan::default());
        let new = Player::new(Client::resume(self.addresses.0, token, plan.options())?, &plan);
        std::mem::replace(&mut **old, new).client.disconnect();
        self.until_both_run()
    }

    /// The relay goes without a word on UDP, as in a crash, and another starts in its place after `pause`.
    pub fn restart_relay(&mut self, pause: Duration) -> Result<()> {
        self.path.drop_udp(true);
        self.relay = None;
        self.path.drop_udp(false);
        self.play_for(pause)?;
        self.relay = Some(start_relay(&self.script, &self.key, self.addresses)?);
        Ok(())
    }

    /// Gives the relay a standby, and then drains it or has it go without a word. Returns the standby's time
    /// to get the match going.
    pub fn move_to_standby(&mut self, is_planned: bool) -> Result<Duration> {
        let standby = start_relay(&self.script, &self.key, (ANY_PORT, ANY_PORT))?;
        let first = self.relay.as_ref().context("no relay")?.handle();
        first.set_standby(Some(Standby::new(standby.local_addr())));
        self.until("the standby's answer", |_, _| first.stats().is_standby_ready)?;
        self.play_frames(60)?;
        let (start, second) = (Instant::now(), standby.handle());
        if is_planned {
            first.drain();
        } else {
            self.path.drop_udp(true);
            first.stop();
        }
        self.until("the takeover", |_, _| second.stats().matches_recovered == 1)?;
        self.relay = Some(standby);
        Ok(start.elapsed())
    }

    /// Plays on, and checks the checksums, the commands and the carrier.
    pub fn finish(&mut self, carrier: &str) -> Result<String> {
        let (commands, first) = (self.script.task.plan.commands, self.bot().frame);
        let have_run = |it: &Status| it.commands_run.iter().all(|&run| run >= commands);
        self.until("every command", |page, bot| have_run(&page.status) && have_run(bot))?;
        self.until_carried_by(carrier)?;
        self.play_frames(90)?;
        self.until("three new checksums", |page, bot| {
            let new = page.status.checksums.range(first..);
            new.filter(|(frame, _)| bot.checksums.contains_key(frame)).count() >= 3
        })?;

        let (page, bot) = (self.page().status, self.bot());
        let runs = || page.commands_run.iter().chain(&bot.commands_run);
        ensure!(
            runs().all(|&run| run == commands),
            "the commands ran {:?} times",
            Vec::from_iter(runs())
        );
        let pairs =
            page.checksums.iter().filter_map(|(at, ours)| Some((at, ours, bot.checksums.get(at)?)));
        let compared = pairs.map(|(frame, ours, theirs)| {
            ensure!(ours == theirs, "at frame {frame} the page has {ours}, and the bot {theirs}");
            Ok(())
        });
        let compared = compared.collect::<Result<Vec<()>>>()?.len();

        let stats = self.relay.as_ref().context("no relay")?.handle().stats();
        let counted = stats.carriers.iter().find(|(it, _)| it.name() == carrier);
        ensure!(
            counted.is_some_and(|(_, it)| it.connections > 0),
            "the relay has nobody on {carrier}"
        );
        Ok(format!("{compared} checksums agree"))
    }
}

fn start_relay(
    script: &Script,
    key: &SecretKey,
    (udp, web): (SocketAddr, SocketAddr),
) -> Result<ServerThread> {
    let options =
        script.certificate.as_ref().map_or_else(WebOptions::default, Certificate::options);
    Ok(Server::bind(udp, script.config.clone(), key)?.serve_web(web, options)?.spawn()?)
}

/// Waits for a page that plays with nobody.
pub fn wait_for<T>(tab: &Tab, take: impl Fn(&Report) -> Option<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        let report = tab.mailbox().report.clone();
        if let Some(taken) = take(&report) {
            return Ok(taken);
        }
        ensure!(start.elapsed() < PATIENCE, "the page never got there: {:?}", report.failure);
        std::thread::sleep(10 * CALL_INTERVAL);
    }
}
