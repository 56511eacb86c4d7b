//! A small Internet of network namespaces: a backbone router with the relay on it, and home routers that masquerade.

use std::process::Command;

use anyhow::{Context, Result};

use crate::shell;

pub(super) const RELAY: &str = "198.51.100.100:7777";

/// Where two players live.
#[derive(Debug, Clone, Copy)]
pub(super) struct Homes {
    /// The routers choose a new port for each destination.
    pub(super) randomize_ports: bool,
    /// The routers drop what comes to themselves unasked.
    pub(super) have_firewalls: bool,
    /// The players also have public IPv6 addresses, behind the routers' firewalls.
    pub(super) have_ipv6: bool,
    /// Both are behind the same router.
    pub(super) are_one: bool,
}

impl Homes {
    pub(super) const USUAL: Self =
        Self { randomize_ports: false, have_firewalls: true, have_ipv6: false, are_one: false };
}

#[derive(Debug)]
pub(super) struct Network {
    name: String,
}

/// `ip netns` keeps its names under `/run`, so the mount namespace gets one of its own.
pub(super) fn prepare() -> Result<()> {
    shell::output(&mut shell::command("mount", "-t tmpfs none /run")).map(drop)
}

impl Network {
    pub(super) fn new(name: &str, homes: Homes) -> Result<Self> {
        let network = Self { name: name.into() };
        network.add_host("internet")?;
        network.add_bridge("internet")?;
        network.run("internet", "ip address add 198.51.100.100/24 dev switch")?;
        network.run("internet", "sysctl -w net.ipv4.ip_forward=1")?;
        network.run(
            "internet",
            "sysctl -w net.ipv4.conf.all.send_redirects=0 net.ipv4.conf.switch.send_redirects=0",
        )?;
        for home in if homes.are_one { 1..=1 } else { 1..=2 } {
            network.add_router(home, homes)?;
        }
        for player in 0..2 {
            network.add_player(player, if homes.are_one { 1 } else { player + 1 }, homes)?;
        }
        Ok(network)
    }

    pub(super) fn on_internet(&self, program: &Command) -> Command {
        self.inside("internet", program)
    }

    pub(super) fn at_home(&self, player: usize, program: &Command) -> Command {
        self.inside(&format!("player{player}"), program)
    }

    fn add_router(&self, home: usize, homes: Homes) -> Result<()> {
        let (router, other) = (&format!("router{home}"), 3 - home);
        let random = if homes.randomize_ports { "fully-random" } else { "" };
        let unasked = if homes.have_firewalls { "drop" } else { "accept" };
        self.add_host(router)?;
        self.add_bridge(router)?;
        self.plug(router, "internet")?;
        let rules = format!(
            "table inet router {{
                chain out {{ type nat hook postrouting priority srcnat; meta nfproto ipv4 oifname up0 masquerade {random}; }};
                chain in {{ type filter hook input priority filter; iifname up0 meta l4proto udp {unasked}; }};
                chain through {{ type filter hook forward priority filter; iifname up0 ct state new drop; }};
            }}"
        );
        for line in [
            &format!("ip address add 198.51.100.{home}/24 dev up0"),
            &format!("ip address add 192.168.{home}.1/24 dev switch"),
            &format!("ip route add 198.51.100.{other} via 198.51.100.100"),
            "sysctl -w net.ipv4.ip_forward=1",
            &format!("nft {rules}"),
        ] {
            self.run(router, line)?;
        }
        if homes.have_ipv6 {
            self.run(router, "sysctl -w net.ipv6.conf.all.forwarding=1")?;
            self.run(router, &format!("ip address add 2001:db8:ffff::{home}/64 dev up0"))?;
            self.run(router, &format!("ip address add 2001:db8:{home}::1/64 dev switch"))?;
            self.run(
                router,
                &format!("ip route add 2001:db8:{other}::/64 via 2001:db8:ffff::{other}"),
            )?;
        }
        Ok(())
    }

    fn add_player(&self, player: usize, home: usize, homes: Homes) -> Result<()> {
        let (host, number) = (&format!("player{player}"), player + 10);
        self.add_host(host)?;
        self.plug(host, &format!("router{home}"))?;
        self.run(host, &format!("ip address add 192.168.{home}.{number}/24 dev up0"))?;
        self.run(host, &format!("ip route add default via 192.168.{home}.1"))?;
        if homes.have_ipv6 {
            self.run(host, &format!("ip address add 2001:db8:{home}::{number}/64 dev up0"))?;
            self.run(host, &format!("ip route add default via 2001:db8:{home}::1"))?;
        }
        Ok(())
    }

    /// Its IPv6 addresses can be used at once, without the search for duplicates.
    fn add_host(&self, host: &str) -> Result<()> {
        shell::output(&mut shell::command("ip", &format!("netns add {}-{host}", self.name)))
            .context("this check needs iproute2, nftables and sysctl")?;
        self.run(host, "sysctl -w net.ipv6.conf.default.accept_dad=0")
    }

    fn add_bridge(&self, host: &str) -> Result<()> {
        self.run(host, "ip link add name switch up type bridge")
    }

    /// Connects `host`'s interface `up0` to `upstream`'s bridge.
    fn plug(&self, host: &str, upstream: &str) -> Result<()> {
        self.run(
            host,
            &format!(
                "ip link add name up0 type veth peer name {host} netns {}-{upstream}",
                self.name
            ),
        )?;
        self.run(upstream, &format!("ip link set dev {host} master switch up"))?;
        self.run(host, "ip link set dev up0 up")
    }

    fn run(&self, host: &str, line: &str) -> Result<()> {
        shell::output(&mut shell::command("ip", &format!("netns exec {}-{host} {line}", self.name)))
            .map(drop)
    }

    fn inside(&self, host: &str, program: &Command) -> Command {
        let mut command = shell::command("ip", &format!("netns exec {}-{host}", self.name));
        command.arg(program.get_program());
        for (name, _) in program.get_envs().filter(|(_, value)| value.is_none()) {
            command.env_remove(name);
        }
        command
    }
}
