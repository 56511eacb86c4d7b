//! The UDP socket: all the server's network I/O.

#[cfg(target_os = "linux")]
mod batched;
#[cfg(any(test, not(target_os = "linux")))]
mod single;

use std::io;
use std::net::{IpAddr, SocketAddr};

#[cfg(target_os = "linux")]
pub(super) use batched::Socket;
use lockstep_link::MAX_DATAGRAM_BYTES;
#[cfg(not(target_os = "linux"))]
pub(super) use single::Socket;
use socket2::{Domain, Protocol, Type};

/// What the kernel is asked to hold in each direction, so that a burst or a pause loses nothing.
const BUFFER_BYTES: usize = 8 << 20;
/// The most datagrams received in one turn of the server's loop, so that a flood cannot keep the
/// relay from sending.
const MAX_PER_TURN: usize = 1024;
/// One byte more than a valid datagram, so that an oversized one is still too long after the system
/// has cut it to fit.
const RECEIVE_BYTES: usize = MAX_DATAGRAM_BYTES + 1;

/// Both ends of a datagram's way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Ends {
    pub(super) peer: SocketAddr,
    /// The machine's own address, which only a socket on a wildcard address reports. Without it, the
    /// system picks the source of a datagram that is sent.
    pub(super) local: Option<IpAddr>,
}

fn is_wildcard(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_unspecified()
}

/// Binds without a runtime. `[::]` takes IPv4 too.
pub(super) fn bind(address: SocketAddr) -> io::Result<std::net::UdpSocket> {
    let socket =
        socket2::Socket::new(Domain::for_address(address), Type::DGRAM, Some(Protocol::UDP))?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // Linux caps a request that is too large, but the BSDs refuse it. That is no reason to fail,
    // since the relay works with smaller buffers.
    let resized =
        socket.set_recv_buffer_size(BUFFER_BYTES).and(socket.set_send_buffer_size(BUFFER_BYTES));
    if let Err(error) = resized {
        tracing::warn!(%error, "the socket keeps its default buffers");
    }
    #[cfg(target_os = "linux")]
    batched::report_local_addresses(&socket, address)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok(socket.into())
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, UdpSocket};
    use std::time::Duration;

    use super::*;

    /// Both kinds of socket must do the same, and Linux can run both.
    macro_rules! echo_test {
        ($name:ident, $socket:ty) => {
            #[tokio::test]
            async fn $name() -> io::Result<()> {
                let bound = bind((Ipv4Addr::LOCALHOST, 0).into())?;
                let client = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
                client.connect(bound.local_addr()?)?;
                client.set_read_timeout(Some(Duration::from_secs(10)))?;
                let mut socket = <$socket>::new(bound)?;

                // Less than a batch, exactly one, and several.
                for count in [3, 32, 70] {
                    let mut sent: Vec<_> = (0..count).map(|len| vec![len as u8; len]).collect();
                    sent[1] = vec![1; 2 * MAX_DATAGRAM_BYTES];
                    sent.iter().try_for_each(|datagram| client.send(datagram).map(drop))?;
                    sent[1].truncate(RECEIVE_BYTES);

                    let mut arrived = Vec::new();
                    while arrived.len() < count {
                        socket.readable().await?;
                        socket.receive(|from, datagram| arrived.push((from, datagram.to_vec())));
                    }
                    // Nothing can be sent to port 0, and that must not cost the datagrams behind it.
                    let nowhere = Ends { peer: (Ipv4Addr::LOCALHOST, 0).into(), local: None };
                    arrived.insert(2, (nowhere, vec![0]));
                    let mut arrived = arrived.into_iter();
                    socket.send(|out| {
                        let (to, datagram) = arrived.next()?;
                        *out = datagram;
                        Some(to)
                    });

                    let mut buffer = [0; 2 * MAX_DATAGRAM_BYTES];
                    for datagram in sent {
                        let len = client.recv(&mut buffer)?;
                        assert_eq!(buffer[..len], datagram);
                    }
                }
                Ok(())
            }
        };
    }

    /// Only on Linux is all of 127.0.0.0/8 the machine's.
    #[cfg(target_os = "linux")]
    macro_rules! source_test {
        ($name:ident, $socket:ty) => {
            #[tokio::test]
            async fn $name() -> io::Result<()> {
                let v4 = ["127.0.0.2", "127.0.0.1", "127.0.0.3"];
                let both = ["127.0.0.2", "::1", "127.0.0.3"];
                for (wildcard, called) in [("0.0.0.0:0", v4), ("[::]:0", both)] {
                    let bound = bind(wildcard.parse().unwrap())?;
                    let port = bound.local_addr()?.port();
                    // A connected socket, like a NAT, takes datagrams only from the address it calls.
                    let clients = called.map(|ip| {
                        let own = if ip == "::1" { ip } else { "127.0.0.1" };
                        let client = UdpSocket::bind((own, 0)).unwrap();
                        client.connect((ip, port)).unwrap();
                        client.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
                        client
                    });
                    let turns = || clients.iter().zip(called).cycle().zip(0..70_u8);
                    turns().try_for_each(|((client, _), turn)| client.send(&[turn]).map(drop))?;

                    // The datagrams have come between binding and running.
                    let mut socket = <$socket>::new(bound)?;
                    let mut arrived = Vec::new();
                    while arrived.len() < turns().count() {
                        socket.readable().await?;
                        socket.receive(|ends, datagram| arrived.push((ends, datagram.to_vec())));
                    }
                    let mut echoes = arrived.iter();
                    socket.send(|out| {
                        let (ends, datagram) = echoes.next()?;
                        out.clone_from(datagram);
                        Some(*ends)
                    });
                    for ((client, ip), turn) in turns() {
                        let (ends, _) = arrived.iter().find(|it| it.1 == [turn]).unwrap();
                        assert_eq!(ends.local.map(|it| it.to_canonical()), ip.parse().ok());
                        let mut echo = [0];
                        client.recv(&mut echo)?;
                        assert_eq!(echo, [turn]);
                    }
                }
                Ok(())
            }
        };
    }

    #[cfg(target_os = "linux")]
    source_test!(single_calls_answer_from_the_address_that_was_called, single::Socket);
    #[cfg(target_os = "linux")]
    source_test!(batched_calls_answer_from_the_address_that_was_called, batched::Socket);
    echo_test!(single_calls_echo_every_datagram_in_order, single::Socket);
    #[cfg(target_os = "linux")]
    echo_test!(batched_calls_echo_every_datagram_in_order, batched::Socket);
}
