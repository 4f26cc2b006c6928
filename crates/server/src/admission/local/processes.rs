//! Which process holds a socket, as `/proc` tells. It matters where a proxy runs as this very user,
//! since a request that it relays may have no sign of that at all.

use std::time::{Duration, Instant};
use std::{fs, io};

/// Programs whose work is to bring in others' connections, as the kernel names their processes.
/// `sshd` is not one: what it forwards comes from someone who has signed in as this user.
const PROXIES: &str = "nginx nginx-debug openresty angie haproxy caddy traefik envoy httpd apache2 \
    lighttpd cache-main squid tinyproxy stunnel stunnel4 socat ncat rinetd \
    systemd-socket- docker-proxy rootlessport rootlesskit slirp4netns pasta ssh \
    cloudflared ngrok tailscaled frpc bore tor";

/// How long a process that has become a proxy by `exec`, and so has no new id, may go unnoticed.
const MAX_AGE: Duration = Duration::from_millis(250);
/// With more new processes than this, reading them one by one is no quicker than a new list.
const MAX_NEW: u32 = 64;
/// How far from a client's last descriptor its next one is looked for first.
const NEAR: u32 = 256;
/// Linux gives the outermost namespace of process ids this number.
const OUTERMOST: &str = "pid:[4026531836]";

/// A process that is known to be a proxy.
#[derive(Clone, Copy)]
pub(super) struct ProxyProcess {
    pub(super) pid: u32,
    pub(super) name: &'static str,
}

/// The proxies that run as one user. A burst of connections shares one look at all processes.
#[derive(Default)]
pub(super) struct ProxyProcesses(Option<ProxySnapshot>);

struct ProxySnapshot {
    proxies: Vec<ProxyProcess>,
    made: Instant,
    last_pid: u32,
}

impl ProxyProcesses {
    pub(super) fn of(&mut self, user: u32) -> io::Result<Vec<ProxyProcess>> {
        let (last_pid, as_proxy) = (last_pid(), |pid| proxy(pid, user));
        if let Some(listing) = &self.0
            && listing.made.elapsed() < MAX_AGE
            && last_pid != 0
            && last_pid.wrapping_sub(listing.last_pid) <= MAX_NEW
        {
            let new = (listing.last_pid + 1..=last_pid).filter_map(as_proxy);
            return Ok(listing.proxies.iter().copied().chain(new).collect());
        }
        let made = Instant::now();
        let proxies = Vec::from_iter(pids()?.into_iter().filter_map(as_proxy));
        self.0 = Some(ProxySnapshot { proxies: proxies.clone(), made, last_pid });
        Ok(proxies)
    }
}

/// Finds the holders of sockets. It remembers the last one's id, and the descriptor that it had.
#[derive(Default)]
pub(super) struct SocketHolders(Option<(u32, u32)>);

impl SocketHolders {
    /// Whether any process that can be looked into holds the socket with this inode.
    pub(super) fn any_holds(&mut self, inode: u64) -> io::Result<bool> {
        // The newest process is the likeliest.
        let mut newest_first = pids()?.into_iter().rev();
        self.0 = newest_first.find_map(|pid| Some((pid, descriptor(pid, inode).ok()??)));
        Ok(self.0.is_some())
    }

    /// The last holder's id, if it has this socket near its last one, and otherwise it is forgotten.
    /// A client that opens thousands of connections would have them all read for each without this.
    pub(super) fn last_if_holding(&mut self, inode: u64) -> Option<u32> {
        let is_alive = |(pid, _): &(u32, u32)| fs::metadata(format!("/proc/{pid}")).is_ok();
        let (pid, last) = self.0.take().filter(is_alive)?;
        let near = (0..NEAR).flat_map(|step| [last.checked_add(step + 1), last.checked_sub(step)]);
        let fd = near.flatten().find(|fd| is_socket(pid, *fd, inode).unwrap_or(false))?;
        self.0 = Some((pid, fd));
        Some(pid)
    }
}

/// The descriptor under which a process holds a socket. It fails if the process cannot be read.
pub(super) fn descriptor(pid: u32, inode: u64) -> io::Result<Option<u32>> {
    let search = || {
        for fd in numbers_in(&format!("/proc/{pid}/fd"))? {
            if is_socket(pid, fd, inode)? {
                return Ok(Some(fd));
            }
        }
        Ok(None)
    };
    search().or_else(|error| if_gone(error, None))
}

fn is_socket(pid: u32, fd: u32, inode: u64) -> io::Result<bool> {
    let target = fs::read_link(format!("/proc/{pid}/fd/{fd}"));
    let is_it = target.map(|target| target.as_os_str() == &*format!("socket:[{inode}]"));
    is_it.or_else(|error| if_gone(error, false))
}

fn if_gone<T>(error: io::Error, value: T) -> io::Result<T> {
    if error.kind() == io::ErrorKind::NotFound { Ok(value) } else { Err(error) }
}

/// Whether this machine may have processes that `/proc` does not list, as it has for a container.
pub(super) fn may_be_hidden() -> bool {
    !fs::read_link("/proc/self/ns/pid").is_ok_and(|namespace| namespace.as_os_str() == OUTERMOST)
}

fn pids() -> io::Result<Vec<u32>> {
    numbers_in("/proc")
}

fn numbers_in(folder: &str) -> io::Result<Vec<u32>> {
    let entries = fs::read_dir(folder)?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

/// The id that was last given to a process, or zero if that is not told.
fn last_pid() -> u32 {
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    load.split_ascii_whitespace().nth(4).and_then(|pid| pid.parse().ok()).unwrap_or(0)
}

fn proxy(pid: u32, user: u32) -> Option<ProxyProcess> {
    let name = fs::read_to_string(format!("/proc/{pid}/comm")).ok()?;
    let name = PROXIES.split(' ').find(|known| *known == name.trim_end())?;
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let users = status.lines().find_map(|line| line.strip_prefix("Uid:"))?;
    let is_ours = users.split_ascii_whitespace().any(|id| id.parse() == Ok(user));
    is_ours.then_some(ProxyProcess { pid, name })
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn the_last_holder_is_named_only_for_its_own_sockets() {
        let [first, second] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let inode = |socket| {
            fs::metadata(format!("/proc/self/fd/{}", TcpListener::as_raw_fd(socket))).unwrap().ino()
        };
        let mut holders = SocketHolders::default();
        assert_eq!(holders.last_if_holding(inode(&first)), None);
        assert!(holders.any_holds(inode(&first)).unwrap());
        assert_eq!(holders.last_if_holding(inode(&second)), Some(std::process::id()));
        assert_eq!(holders.last_if_holding(u64::MAX), None);
    }
}
