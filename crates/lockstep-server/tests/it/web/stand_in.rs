//! A native stand-in for a browser's carriers. The benchmark uses this file too.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use futures_util::{SinkExt, StreamExt};
use lockstep_client::{Carrier, Transport};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::AbortHandle;
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, Message};
use web_transport_quinn::proto::ConnectRequest;
use web_transport_quinn::{ClientBuilder, Session};

pub(crate) type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;
pub(crate) type Headers<'a> = &'a [(&'a str, &'a str)];
type SendDatagram = Box<dyn Fn(&[u8]) + Send>;

/// The status and the body with which the relay answers a plain request.
pub(crate) async fn ask(
    relay: SocketAddr,
    headers: Headers<'_>,
) -> Outcome<(u16, serde_json::Value)> {
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let (mut stream, mut answer) = (TcpStream::connect(relay).await?, String::new());
    stream.write_all(format!("POST /any/path HTTP/1.1\r\n{headers}\r\n").as_bytes()).await?;
    stream.read_to_string(&mut answer).await?;
    let (head, body) = answer.split_once("\r\n\r\n").ok_or("no answer")?;
    Ok((head.split(' ').nth(1).ok_or("no status")?.parse()?, serde_json::from_str(body)?))
}

/// A WebTransport client that pins the hashes which the relay publishes.
pub(crate) async fn pinning_client(relay: SocketAddr) -> Outcome<web_transport_quinn::Client> {
    let hashes: Vec<String> =
        serde_json::from_value(ask(relay, &[]).await?.1["certificate_hashes"].take())?;
    let hashes = hashes.iter().map(hex::decode).collect::<Result<_, _>>()?;
    Ok(ClientBuilder::new().with_server_certificate_hashes(hashes)?)
}

pub(crate) async fn open_session(
    client: &web_transport_quinn::Client,
    relay: SocketAddr,
    headers: Headers<'_>,
) -> Outcome<Session> {
    let mut request = ConnectRequest::new(url::Url::parse(&format!("https://{relay}/"))?);
    for (name, value) in headers {
        request = request.with_header(name.parse()?, value.parse()?);
    }
    Ok(client.connect(request).await?)
}

struct Closing(Session);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close(0, b"");
    }
}

/// One open connection. Dropping it ends its task.
pub(crate) struct StandIn {
    carrier: Carrier,
    send: SendDatagram,
    arrived: mpsc::Receiver<Vec<u8>>,
    task: AbortHandle,
    origin: Instant,
}

impl StandIn {
    /// Connects to a relay that has made its own certificate.
    pub(crate) async fn open(
        carrier: Carrier,
        relay: SocketAddr,
        headers: Headers<'_>,
    ) -> Outcome<Self> {
        if carrier == Carrier::WebTransport {
            return Ok(Self::on_session(
                open_session(&pinning_client(relay).await?, relay, headers).await?,
            ));
        }
        let stream = TcpStream::connect(relay).await?;
        stream.set_nodelay(true)?;
        Self::on_stream(stream, headers).await
    }

    pub(crate) fn on_session(session: Session) -> Self {
        let ((inbox, arrived), reader) = (mpsc::channel(), Closing(session.clone()));
        let task = tokio::spawn(async move {
            while let Ok(datagram) = reader.0.read_datagram().await {
                let _ = inbox.send(datagram.to_vec());
            }
        });
        let send =
            Box::new(move |datagram: &[u8]| _ = session.send_datagram(datagram.to_vec().into()));
        Self {
            carrier: Carrier::WebTransport,
            send,
            arrived,
            task: task.abort_handle(),
            origin: Instant::now(),
        }
    }

    pub(crate) async fn on_stream(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        headers: Headers<'_>,
    ) -> Outcome<Self> {
        let request = ClientRequestBuilder::new("ws://relay/".parse()?);
        let request = headers
            .iter()
            .fold(request, |request, &(name, value)| request.with_header(name, value));
        let (mut socket, _) = tokio_tungstenite::client_async(request, stream).await?;
        let ((inbox, arrived), (outbox, mut unsent)) = (mpsc::channel(), unbounded_channel());
        let task = tokio::spawn(async move {
            loop {
                tokio::select! {
                    Some(datagram) = unsent.recv() => drop(socket.send(Message::Binary(datagram)).await),
                    message = socket.next() => match message {
                        Some(Ok(message)) => _ = inbox.send(message.into_data().to_vec()),
                        _ => break,
                    },
                }
            }
        });
        let send = Box::new(move |datagram: &[u8]| _ = outbox.send(datagram.to_vec().into()));
        Ok(Self {
            carrier: Carrier::WebSocket,
            send,
            arrived,
            task: task.abort_handle(),
            origin: Instant::now(),
        })
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.task.is_finished()
    }
}

impl Transport for StandIn {
    fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    fn send(&mut self, datagram: &[u8]) {
        assert!(datagram.len() <= 1024, "a browser would drop {} bytes", datagram.len());
        (self.send)(datagram);
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let datagram = self.arrived.try_recv().ok()?;
        assert!(datagram.len() <= 1024, "a browser would never get {} bytes", datagram.len());
        buffer[..datagram.len()].copy_from_slice(&datagram);
        Some(datagram.len())
    }

    fn max_datagram_bytes(&self) -> usize {
        self.carrier.max_datagram_bytes()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.task.abort();
    }
}
