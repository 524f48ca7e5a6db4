//! Which user is at the other end of a TCP connection within this machine. macOS has no public call for it, but always has `lsof`.

use std::io;
use std::net::SocketAddr;
use std::process::{Command, Stdio};

const LSOF: &str = if cfg!(target_os = "macos") { "/usr/sbin/lsof" } else { "/usr/bin/lsof" };

pub fn is_own_user(server: SocketAddr, client: SocketAddr) -> io::Result<bool> {
    #[allow(unsafe_code)]
    // SAFETY: the call takes nothing, and cannot fail.
    let user = unsafe { libc::geteuid() };
    // It looks up no name, waits for no file system, and prints each socket of the user on that port as `nLOCAL->REMOTE`.
    let flags = ["-nPbw", "-Fn", "-a", &format!("-u{user}"), &format!("-iTCP:{}", client.port())];
    let listing = Command::new(LSOF).args(flags).env_clear().stdin(Stdio::null()).output()?.stdout;
    let plain = |it: SocketAddr| (it.ip().to_canonical(), it.port());
    let ends = |line: &str| {
        let (local, remote) = line.strip_prefix('n')?.split_once("->")?;
        Some([local.parse().ok()?, remote.parse().ok()?].map(plain))
    };
    Ok(String::from_utf8_lossy(&listing).lines().any(|line| ends(line) == Some([client, server].map(plain))))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn the_servers_own_end_does_not_pass_for_the_clients() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let client = TcpStream::connect(server).unwrap();
        let (_accepted, address) = listener.accept().unwrap();
        assert!(super::is_own_user(server, address).unwrap());
        drop(client);
        assert!(!super::is_own_user(server, address).unwrap());
    }
}
