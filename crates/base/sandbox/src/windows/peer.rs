//! Which user is at the other end of a TCP connection within this machine. Windows tells which process that is.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::windows::io::AsRawHandle;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::ERROR_INSUFFICIENT_BUFFER;
use windows_sys::Win32::NetworkManagement::IpHelper::{
    GetExtendedTcpTable, MIB_TCP6ROW_OWNER_PID, MIB_TCPROW_OWNER_PID, TCP_TABLE_OWNER_PID_CONNECTIONS,
};
use windows_sys::Win32::Networking::WinSock::{AF_INET, AF_INET6};
use windows_sys::Win32::System::Threading::{OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION};

use super::{no_error, owned, tokens};

/// # Safety
/// `Row` is what the system's table for that family of addresses has.
unsafe fn connections<Row: Copy>(family: u16) -> io::Result<Vec<Row>> {
    let (mut words, mut size) = (Vec::<u32>::new(), 0);
    loop {
        let table = if words.is_empty() { null_mut() } else { words.as_mut_ptr().cast() };
        // SAFETY: the call writes no more than `size` bytes, which is what `words` has.
        match unsafe {
            GetExtendedTcpTable(table, &raw mut size, 0, family.into(), TCP_TABLE_OWNER_PID_CONNECTIONS, 0)
        } {
            ERROR_INSUFFICIENT_BUFFER => words.resize((size as usize).div_ceil(4), 0),
            code => {
                no_error(code)?;
                let Some((count, rows)) = words.split_first() else { return Ok(Vec::new()) };
                // SAFETY: the table is a count and so many rows, which are made of words.
                return Ok(
                    unsafe { std::slice::from_raw_parts(rows.as_ptr().cast(), *count as usize) }.to_vec()
                );
            }
        }
    }
}

pub fn is_own_user(server: SocketAddr, client: SocketAddr) -> io::Result<bool> {
    let end = |address: IpAddr, port: u32| (address.to_canonical(), u16::from_be(port as u16));
    let wanted = [client, server].map(|it| (it.ip().to_canonical(), it.port()));
    // SAFETY: each family has its own kind of row.
    let (old, new) = unsafe {
        (
            connections::<MIB_TCPROW_OWNER_PID>(AF_INET)?,
            connections::<MIB_TCP6ROW_OWNER_PID>(AF_INET6).unwrap_or_default(),
        )
    };
    let old = old.iter().map(|it| {
        let [own, other] = [it.dwLocalAddr, it.dwRemoteAddr].map(|it| IpAddr::from(it.to_ne_bytes()));
        ([end(own, it.dwLocalPort), end(other, it.dwRemotePort)], it.dwOwningPid)
    });
    let new = new.iter().map(|it| {
        (
            [end(it.ucLocalAddr.into(), it.dwLocalPort), end(it.ucRemoteAddr.into(), it.dwRemotePort)],
            it.dwOwningPid,
        )
    });
    let Some((_, id)) = old.chain(new).find(|it| it.0 == wanted) else { return Ok(false) };
    // SAFETY: the call takes plain numbers, and the new handle has no other owner.
    let process = unsafe { owned(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, id)) };
    // Another user's process is closed to us.
    Ok(process.and_then(|it| tokens::has_our_user(it.as_raw_handle())).unwrap_or(false))
}
