//! Which user is at the other end of a TCP connection within this machine. Linux tells through sock_diag(7).

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::FromRawFd;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u8 = 10;
/// Of `struct nlmsghdr` with `struct inet_diag_req_v2`.
const REQUEST_BYTES: u32 = 72;
/// Offsets in an answer, which is a `struct nlmsghdr` and then an error's number or a `struct inet_diag_msg`.
const TYPE: usize = 4;
const ERROR: usize = 16;
const STATE: usize = 17;
const USER: usize = 80;
const INODE: usize = 84;

/// A `struct inet_diag_sockid` has the client's side first, since it is the client's socket that we ask about.
fn request(server: SocketAddr, client: SocketAddr) -> Vec<u8> {
    let address = |it: SocketAddr| match it.ip().to_canonical() {
        IpAddr::V4(address) => [&address.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(address) => address.octets().into(),
    };
    let family = if client.ip().to_canonical().is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let (sequence_and_port, any_state, any_interface, no_cookie) = ([0; 8], [0xff; 4], [0; 4], [0xff; 8]);
    let parts: [&[u8]; 12] = [
        &REQUEST_BYTES.to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &sequence_and_port,
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &any_state,
        &client.port().to_be_bytes(),
        &server.port().to_be_bytes(),
        &address(client),
        &address(server),
        &any_interface,
        &no_cookie,
    ];
    parts.concat()
}

pub fn is_own_user(server: SocketAddr, client: SocketAddr) -> io::Result<bool> {
    // SAFETY: both calls take plain numbers, and the new descriptor has no other owner.
    let (mut socket, own_user) = unsafe {
        let descriptor =
            libc::socket(libc::AF_NETLINK, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, libc::NETLINK_SOCK_DIAG);
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        (File::from_raw_fd(descriptor), libc::geteuid())
    };
    socket.write_all(&request(server, client))?;
    let mut answer = [0; 512];
    let length = socket.read(&mut answer)?;
    let word = |offset: usize| u32::from_ne_bytes(std::array::from_fn(|index| answer[offset + index]));
    if answer[TYPE..TYPE + 2] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() || length < INODE + 4 {
        return Err(io::Error::from_raw_os_error((word(ERROR) as i32).wrapping_neg()));
    }
    // A socket that has been closed has no inode, and shows as root's. For one that is gone, Linux answers with
    // any that listens on its port.
    Ok(word(INODE) != 0 && answer[STATE] != TCP_LISTEN && word(USER) == own_user)
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn only_a_socket_that_is_still_open_has_a_user() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let client = TcpStream::connect(server).unwrap();
        let (_accepted, address) = listener.accept().unwrap();
        assert!(super::is_own_user(server, address).unwrap());
        drop(client);
        assert!(!super::is_own_user(server, address).unwrap_or(false));
    }
}
