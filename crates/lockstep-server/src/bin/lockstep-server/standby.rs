//! The flags for a standby, whose name is looked up again and again, since it may come up later or move.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use lockstep_server::{Handle, Standby};

const LOOKUP_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Standby")]
pub(crate) struct StandbyArgs {
    /// The public address of a relay with the same key file. Matches move there if this one dies or drains
    #[arg(long, env = "LOCKSTEP_STANDBY", value_name = "ADDR", requires = "key_file", value_parser = host_and_port)]
    standby: Option<(String, u16)>,

    /// The URL at which browsers reach the standby, if that is not its host with its --web-listen port
    #[arg(long, env = "LOCKSTEP_STANDBY_WEB_URL", value_name = "URL", requires = "standby", value_parser = web_url)]
    standby_web_url: Option<String>,
}

impl StandbyArgs {
    /// Keeps the server that listens on `own` told of its standby, until the runtime ends.
    pub(crate) fn watch(&self, server: Handle, own: SocketAddr) {
        let Some((host, port)) = self.standby.clone() else { return };
        let web_url = self.standby_web_url.clone();
        tokio::spawn(async move {
            let (mut current, mut has_warned) = (None, false);
            loop {
                let found = tokio::net::lookup_host((host.as_str(), port)).await;
                let found =
                    found.map(|all| Vec::from_iter(all.filter(|it| it.is_ipv4() || own.is_ipv6())));
                // A name's addresses come in any order, and a change costs every session a round trip.
                let is_kept = |all: &&Vec<_>| current.is_some_and(|it| all.contains(&it));
                let chosen = match found.as_ref() {
                    Ok(all) if is_kept(&all) => current,
                    Ok(all) => all.iter().min_by_key(|it| it.is_ipv6()).copied(),
                    Err(_) => None,
                };
                if let Some(address) = chosen {
                    (current, has_warned) = (Some(address), false);
                    server.set_standby(Some(describe(address, &host, web_url.as_deref())));
                } else if !std::mem::replace(&mut has_warned, true) {
                    let cause = found
                        .err()
                        .map_or("--listen is IPv4, and it has no such address".into(), |it| {
                            it.to_string()
                        });
                    tracing::warn!(standby = host, cause, "the standby cannot be looked up");
                }
                tokio::time::sleep(LOOKUP_INTERVAL).await;
            }
        });
    }
}

fn describe(address: SocketAddr, host: &str, web_url: Option<&str>) -> Standby {
    let is_name = host.parse::<std::net::IpAddr>().is_err();
    let standby = Standby::new(address);
    let standby = if is_name { standby.host_name(host) } else { standby };
    web_url.into_iter().fold(standby, Standby::web_url)
}

fn host_and_port(text: &str) -> Result<(String, u16)> {
    let text = text.trim();
    if let Ok(address) = text.parse::<SocketAddr>() {
        let is_usable = !address.ip().is_unspecified() && address.port() != 0;
        ensure!(is_usable, "clients are sent there, so it must be an address that they can reach");
        return Ok((address.ip().to_string(), address.port()));
    }
    let parts = text.split_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let is_name = |host: &str| {
        !host.is_empty()
            && host.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it))
    };
    let parts = parts.filter(|&(host, port)| is_name(host) && port != 0);
    let (host, port) = parts.ok_or_else(|| {
        anyhow::anyhow!("it is a host and a UDP port, like relay2.example.com:7777")
    })?;
    Ok((host.into(), port))
}

fn web_url(text: &str) -> Result<String> {
    let scheme = text.trim().split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    let is_known = matches!(scheme.as_deref(), Some("https" | "http" | "wss" | "ws"));
    ensure!(is_known, "it is a URL like https://relay2.example.com:7778");
    Ok(text.trim().into())
}
