//! The image that containerd 2 starts Pods with, which it no longer tells over CRI.

use tokio::net::UnixStream;

use super::Runtime;
use crate::io::host::programs::output_of;

impl Runtime<'_> {
    /// Asks the daemon's own program, about the file that the daemon was started with.
    pub(super) async fn pinned_sandbox_image(&self) -> Option<String> {
        let pid = UnixStream::connect(self.socket.path()).await.ok()?.peer_cred().ok()?.pid()?;
        let command_line = self.host.read_text(format!("/proc/{pid}/cmdline")).ok()??;
        let mut words: Vec<_> = command_line.split_terminator('\0').collect();
        // systemd may hold the socket instead.
        if !words.first()?.ends_with("containerd") {
            return None;
        }
        words.extend(["config", "dump"]);
        let dump = output_of(&format!("/proc/{pid}/exe"), &words[1..]).await.ok()??;
        sandbox_in(&dump).map(String::from)
    }
}

fn sandbox_in(dump: &str) -> Option<&str> {
    let table = dump.split_once(".pinned_images]")?.1.split('[').next()?;
    let value = table.lines().find_map(|line| line.trim().strip_prefix("sandbox = "))?;
    Some(value.trim_matches(['\'', '"']))
}

#[cfg(test)]
mod tests {
    use super::sandbox_in;

    #[test]
    fn the_image_is_the_sandbox_entry_of_the_pinned_images() {
        let dump = "sandbox = 'no'\n  [plugins.'x'.pinned_images]\n    other = 'a'\n    sandbox = 'r/pause:1'\n";
        assert_eq!(sandbox_in(dump), Some("r/pause:1"));
        assert_eq!(sandbox_in("[plugins.'x'.pinned_images]\n[next]\nsandbox = 'no'"), None);
    }
}
