//! The URL that a game gives, and those that follow from it.

use std::io::{self, ErrorKind};

use web_sys::Url;

use super::get;

#[derive(Debug, Clone)]
pub(super) struct RelayUrl {
    /// As it was given, for messages.
    pub(super) given: String,
    pub(super) is_secure: bool,
    /// `ws` and `wss` ask for a WebSocket alone.
    pub(super) allows_web_transport: bool,
    /// All that follows the scheme, for TCP.
    rest: String,
    /// The same with the port spelled out, since WebTransport's scheme is always `https`.
    rest_with_port: String,
}

impl RelayUrl {
    pub(super) fn parse(given: &str) -> io::Result<Self> {
        let bad = |why: &str| {
            io::Error::new(
                ErrorKind::InvalidInput,
                format!("cannot use {given:?} as the relay's URL: {why}"),
            )
        };
        let advice = "in a browser it is like https://relay.example.com:7778, with the port of \
                      the relay's --web-listen";
        let url = Url::new(given).map_err(|_| bad(advice))?;
        let (is_secure, allows_web_transport) = match url.protocol().as_str() {
            "https:" => (true, true),
            "http:" => (false, true),
            "wss:" => (true, false),
            "ws:" => (false, false),
            _ => return Err(bad(advice)),
        };
        let is_page_secure = page_origin().starts_with("https:");
        if is_page_secure && !is_secure && !is_loopback(&url.hostname()) {
            return Err(bad("a page from https can only reach a relay by https or wss"));
        }
        let usual_port = if is_secure { "443" } else { "80" };
        let port = Some(url.port()).filter(|it| !it.is_empty()).unwrap_or(usual_port.into());
        let path = url.pathname() + &url.search();
        Ok(Self {
            given: given.trim().into(),
            is_secure,
            allows_web_transport,
            rest: format!("://{}{path}", url.host()),
            rest_with_port: format!("://{}:{port}{path}", url.hostname()),
        })
    }

    pub(super) fn http(&self) -> String {
        format!("{}{}", if self.is_secure { "https" } else { "http" }, self.rest)
    }

    pub(super) fn web_socket(&self) -> String {
        format!("{}{}", if self.is_secure { "wss" } else { "ws" }, self.rest)
    }

    pub(super) fn web_transport(&self) -> String {
        format!("https{}", self.rest_with_port)
    }
}

/// What the browser tells a relay of where the page is from.
pub(super) fn page_origin() -> String {
    get(&js_sys::global(), "origin").as_string().unwrap_or_default()
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || host.ends_with(".localhost") || address.is_ok_and(|it| it.is_loopback())
}
