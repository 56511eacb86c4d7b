//! An HTTP server on loopback, whose answers a test chooses.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::Value;

use crate::player::PATIENCE;

#[derive(Debug, Clone)]
pub(crate) struct Request {
    /// Such as `POST /ready`.
    pub(crate) route: String,
    /// By their names in lower case.
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: String,
}

impl Request {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

pub(crate) enum Answer {
    With(u16, Value),
    /// The connection is closed, as by a server that is not up.
    HangUp,
    /// The connection stays open until the caller gives up.
    Silence,
}

/// It stops when it is dropped.
pub(crate) struct Mock {
    pub(crate) address: SocketAddr,
    is_stopped: Arc<AtomicBool>,
}

impl Mock {
    /// `wrap` may put TLS on each connection.
    pub(crate) fn start<S: Read + Write + Send + 'static>(
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
        answer: impl Fn(Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
        let mock = Self { address: listener.local_addr().unwrap(), is_stopped: Arc::default() };
        let is_stopped = Arc::clone(&mock.is_stopped);
        thread::spawn(move || {
            let streams = listener.incoming().flatten();
            for stream in streams.take_while(|_| !is_stopped.load(Ordering::Relaxed)) {
                let _ = stream.set_read_timeout(Some(PATIENCE));
                let (stream, answer) = (wrap(stream), Arc::clone(&answer));
                thread::spawn(move || serve(BufReader::new(stream), &*answer));
            }
        });
        mock
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(
    mut stream: BufReader<impl Read + Write>,
    answer: &impl Fn(Request) -> Answer,
) -> io::Result<()> {
    loop {
        let lines = stream.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let Some((route, _)) = head.first().and_then(|line| line.rsplit_once(' ')) else {
            return Ok(());
        };
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, String> =
            headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        let length = headers.get("content-length").map_or(0, |it| it.parse().unwrap());
        let body = io::read_to_string(stream.by_ref().take(length))?;
        match answer(Request { route: route.into(), headers, body }) {
            Answer::With(status, body) => {
                let body = body.to_string();
                let head = format!("HTTP/1.1 {status} \r\ncontent-length: {}", body.len());
                stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
            }
            Answer::HangUp => return Ok(()),
            Answer::Silence => {}
        }
    }
}
