//! Who listens on which TCP port.

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use super::Host;

const LISTENING: &str = "0A";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    pub address: SocketAddr,
    inode: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub id: u32,
    pub name: String,
}

impl Host {
    /// Read from the kernel's tables, since binding a port to test it could rob its owner.
    pub fn listeners(&self) -> Vec<Listener> {
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(fs::read_to_string);
        tables.iter().flatten().flat_map(|table| table.lines()).filter_map(parse).collect()
    }

    /// `None` if the process is hidden from this user or lives in another PID namespace.
    pub fn owner_of(&self, listener: &Listener) -> Option<Process> {
        let socket = PathBuf::from(format!("socket:[{}]", listener.inode));
        fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
            let id = process.file_name().to_str()?.parse().ok()?;
            let mut files = fs::read_dir(process.path().join("fd")).ok()?.flatten();
            files.find(|file| fs::read_link(file.path()).is_ok_and(|target| target == socket))?;
            Some(Process { id, name: name_of(&process.path())? })
        })
    }
}

/// The kernel cuts a process's name at 15 bytes; its program's file name has the rest.
fn name_of(process: &Path) -> Option<String> {
    let short = fs::read_to_string(process.join("comm")).ok()?.trim_end().to_owned();
    let program = fs::read_link(process.join("exe")).unwrap_or_default();
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(" (deleted)");
    Some(if short.len() == 15 && name.starts_with(&short) { name.to_owned() } else { short })
}

fn parse(line: &str) -> Option<Listener> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else { return None };
    let (address, port) = local.split_once(':')?;
    // The address is printed as 32-bit words in the machine's byte order.
    let words = hex::decode(address).ok()?;
    let words = words.as_chunks::<4>().0.iter();
    let bytes: Vec<u8> = words.flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes()).collect();
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(ipv4) => IpAddr::from(ipv4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(&bytes[..]).ok()?).to_canonical(),
    };
    let address = SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?);
    Some(Listener { address, inode: inode.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::events::Recorder;

    #[test]
    fn a_listening_socket_is_traced_to_its_process() {
        let host = Host::new(&Recorder::start().0);
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        let listener = host.listeners().into_iter().find(|it| it.address == address).unwrap();
        let owner = host.owner_of(&listener).unwrap();
        assert_eq!(owner.id, std::process::id());
        assert_eq!(*owner.name, *std::env::current_exe().unwrap().file_name().unwrap());
    }
}
