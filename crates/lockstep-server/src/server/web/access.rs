//! Which pages may connect, and what a browser's real address is.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ipnet::IpNet;
use url::Url;

use super::WebOptions;
use crate::ServerError;
use crate::server::gateway::WebCounts;

#[derive(Debug)]
pub(super) struct Access {
    /// As a browser writes them. Empty allows all.
    origins: Vec<String>,
    proxies: Vec<IpNet>,
    counts: Arc<WebCounts>,
}

impl Access {
    pub(super) fn new(options: &WebOptions, counts: Arc<WebCounts>) -> Result<Self, ServerError> {
        let origins = options.origins.iter().map(|it| parse_origin(it));
        let proxies = options.trusted_proxies.iter().map(|it| parse_network(it));
        Ok(Self {
            origins: origins.collect::<Result<_, _>>()?,
            proxies: proxies.collect::<Result<_, _>>()?,
            counts,
        })
    }

    /// Whether a request with this `Origin` is taken. A refusal is counted.
    pub(super) fn admits(&self, origin: Option<&str>) -> bool {
        let is_listed = |origin: &str| self.origins.iter().any(|it| it == origin);
        let is_allowed = self.origins.is_empty() || origin.is_some_and(is_listed);
        self.counts.origins_refused.fetch_add((!is_allowed).into(), Ordering::Relaxed);
        is_allowed
    }

    pub(super) fn is_proxy(&self, ip: IpAddr) -> bool {
        self.proxies.iter().any(|network| network.contains(&ip.to_canonical()))
    }

    /// Each proxy adds the address that it was called from to the end of `X-Forwarded-For`. Only what
    /// trusted proxies have added is believed, since the browser's side may have sent the rest.
    pub(super) fn real_address<'a>(
        &self,
        peer: SocketAddr,
        forwarded_for: impl DoubleEndedIterator<Item = &'a str>,
    ) -> SocketAddr {
        let mut hops = forwarded_for.flat_map(|line| line.split(',')).rev().map(str::trim);
        let mut ip = peer.ip();
        while self.is_proxy(ip)
            && let Some(hop) = hops.next()
            && let Ok(earlier) = hop.parse().or_else(|_| hop.parse().map(|it: SocketAddr| it.ip()))
        {
            ip = earlier;
        }
        SocketAddr::new(ip, peer.port())
    }
}

fn parse_origin(text: &str) -> Result<String, ServerError> {
    let is_origin = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.as_str().strip_suffix('/') == Some(&url.origin().ascii_serialization())
            && !text.contains('*')
    };
    let url = Url::parse(text).ok().filter(is_origin).ok_or_else(|| ServerError::WebOptions {
        detail: format!(
            "{text:?} is not an origin; write one like https://game.example.com, with no path or wildcard"
        ),
    })?;
    Ok(url.origin().ascii_serialization())
}

fn parse_network(text: &str) -> Result<IpNet, ServerError> {
    let address = |_| text.trim().parse().map(|ip: IpAddr| ip.to_canonical().into());
    text.trim().parse().or_else(address).map_err(|_| ServerError::WebOptions {
        detail: format!("{text:?} is not a proxy's address; write one like 10.0.0.7 or 10.0.0.0/8"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(options: WebOptions) -> Result<Access, String> {
        Access::new(&options, Arc::default()).map_err(|error| error.to_string())
    }

    #[test]
    fn an_origin_is_taken_however_the_operator_has_written_it() {
        for written in ["https://game.example", " HTTPS://Game.Example:443/\r\n"] {
            let access = access(WebOptions::default().allow_origin(written)).unwrap();
            assert!(access.admits(Some("https://game.example")));
            for other in
                ["http://game.example", "https://game.example:8443", "https://game.example.org"]
            {
                assert!(!access.admits(Some(other)));
            }
            assert!(!access.admits(None));
        }
        assert!(access(WebOptions::default()).unwrap().admits(None));
    }

    #[test]
    fn what_is_no_origin_or_address_is_named() {
        for text in [
            "",
            "*",
            "game.example",
            "localhost:8080",
            "https://a.example/play",
            "https://*.example",
        ] {
            let error = access(WebOptions::default().allow_origin(text)).unwrap_err();
            assert!(error.starts_with(&format!("{text:?} is not an origin")), "{error}");
        }
        let error = access(WebOptions::default().trust_proxy("proxy.example")).unwrap_err();
        assert!(error.starts_with("\"proxy.example\" is not a proxy's address"), "{error}");
    }

    #[test]
    fn only_what_trusted_proxies_have_added_is_believed() {
        let access =
            access(WebOptions::default().trust_proxy("10.0.0.0/8").trust_proxy("::1")).unwrap();
        for (peer, lines, real) in [
            ("192.0.2.1:9", &["198.51.100.1"][..], "192.0.2.1"),
            ("10.0.0.1:9", &[], "10.0.0.1"),
            ("10.0.0.1:9", &["203.0.113.9, 198.51.100.1"], "198.51.100.1"),
            (
                "[::ffff:10.0.0.1]:9",
                &["203.0.113.9", "198.51.100.1:5000, 10.0.0.2"],
                "198.51.100.1",
            ),
            ("[::1]:9", &["2001:db8::1"], "2001:db8::1"),
            ("10.0.0.1:9", &["198.51.100.1, unknown"], "10.0.0.1"),
        ] {
            let found = access.real_address(peer.parse().unwrap(), lines.iter().copied());
            assert_eq!(found.ip().to_string(), real);
        }
    }
}
