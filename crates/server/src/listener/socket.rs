//! The options of the listening socket, and of those that it accepts.

use std::io;
use std::net::{Ipv6Addr, SocketAddr};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::options::ServingOptions;

/// After this much silence, a peer is asked whether it is still there.
const KEEP_ALIVE: Duration = Duration::from_secs(180);

/// Opens the port. As in Go, either family's unspecified address stands for both, where the host has both.
pub(crate) fn bind(mut address: SocketAddr, options: &ServingOptions) -> io::Result<TcpListener> {
    let for_both = |socket: TcpSocket| SockRef::from(&socket).set_only_v6(false).map(|()| socket);
    let socket = match address
        .ip()
        .is_unspecified()
        .then(|| TcpSocket::new_v6().and_then(for_both))
    {
        Some(Ok(socket)) => {
            address.set_ip(Ipv6Addr::UNSPECIFIED.into());
            socket
        }
        _ if address.is_ipv4() => TcpSocket::new_v4()?,
        _ => TcpSocket::new_v6()?,
    };
    #[cfg(unix)]
    {
        socket.set_reuseaddr(true)?;
        socket.set_reuseport(options.permit_port_sharing)?;
    }
    // Accepted connections inherit this.
    let probes = TcpKeepalive::new().with_time(KEEP_ALIVE);
    SockRef::from(&socket).set_tcp_keepalive(&probes)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// A socket that refuses an option still serves.
pub(super) fn tune(stream: &TcpStream, peer: SocketAddr) {
    let _ = stream.set_nodelay(true);
    if stream.local_addr().is_ok_and(|own| own.ip() == peer.ip()) {
        // A client on this host, such as the controller manager, has no link to congest. Where the
        // system's default is BBR, pacing its packets would take a tenth of a list's CPU.
        #[cfg(target_os = "linux")]
        let _ = SockRef::from(stream).set_tcp_congestion(b"reno");
    }
}
