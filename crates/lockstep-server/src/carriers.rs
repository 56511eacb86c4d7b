//! Tells the carriers apart, by their clients' addresses.
//!
//! A relay knows each client by a socket address, and limits count by its IP address. A browser's must
//! also differ from that of every UDP client and every other browser, though they may share an IP address
//! and a port. So it is the browser's real address as IPv6, with the carrier in the flow information and the
//! connection's number in the scope. No socket reports such a flow, since a real one has 28 bits.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use lockstep_link::Carrier;

use crate::CarrierStats;

const CARRIERS: [Carrier; 3] = [Carrier::Udp, Carrier::WebTransport, Carrier::WebSocket];
/// The flow information of the first of [`CARRIERS`]. The others follow it.
const FIRST_FLOW: u32 = 0xf000_0000;

pub(crate) fn carrier_of(address: SocketAddr) -> Carrier {
    let SocketAddr::V6(address) = address else { return Carrier::Udp };
    let index = address.flowinfo().wrapping_sub(FIRST_FLOW) as usize;
    CARRIERS.get(index).copied().unwrap_or(Carrier::Udp)
}

/// The address by which a relay knows the browser at `real`, on the connection with this `number`.
#[cfg(any(test, feature = "web"))]
pub(crate) fn browser_address(carrier: Carrier, real: SocketAddr, number: u32) -> SocketAddr {
    let ip = match real {
        SocketAddr::V4(real) => real.ip().to_ipv6_mapped(),
        SocketAddr::V6(real) => *real.ip(),
    };
    std::net::SocketAddrV6::new(ip, real.port(), FIRST_FLOW + index_of(carrier) as u32, number)
        .into()
}

fn index_of(carrier: Carrier) -> usize {
    CARRIERS.iter().position(|&it| it == carrier).unwrap_or_default()
}

/// The figures of each carrier.
#[derive(Debug, Default)]
pub(crate) struct PerCarrier([CarrierStats; CARRIERS.len()]);

impl PerCarrier {
    pub(crate) fn of(&mut self, carrier: Carrier) -> &mut CarrierStats {
        &mut self.0[index_of(carrier)]
    }

    pub(crate) fn to_map(&self) -> BTreeMap<Carrier, CarrierStats> {
        CARRIERS.into_iter().zip(self.0).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::connections::network_of;

    #[test]
    fn browsers_at_one_address_are_told_apart_and_counted_together() {
        for real in ["192.0.2.7:4000", "[2001:db8::7]:4000"].map(|it| it.parse().unwrap()) {
            let mut seen = HashSet::from([real]);
            assert_eq!(carrier_of(real), Carrier::Udp);
            for carrier in [Carrier::WebTransport, Carrier::WebSocket] {
                for address in [0, 1].map(|number| browser_address(carrier, real, number)) {
                    assert_eq!(
                        (carrier_of(address), network_of(address)),
                        (carrier, network_of(real))
                    );
                    assert!(seen.insert(address));
                }
            }
        }
    }
}
