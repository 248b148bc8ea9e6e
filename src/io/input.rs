//! Files and pipes that the user names on the command line, and pipes to other programs.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::Result;

use crate::config::yaml::Limits;
use crate::report::error::{Code, Failure};

/// What messages call a configuration that has no path.
pub const PIPED: &str = "the piped configuration";

/// A file or pipe that the user named, or standard input for `-`. Reading stops just past the
/// size that the parser refuses, so that an endless input ends.
pub fn read(name: &str) -> Result<Vec<u8>> {
    let limit = Limits::CONFIGURATION.bytes as u64 + 1;
    let mut bytes = Vec::new();
    let result = match name {
        "-" => std::io::stdin().take(limit).read_to_end(&mut bytes),
        _ => File::open(name).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    result.map_err(|error| Failure::new(Code::Usage, format!("cannot read {name}: {error}")))?;
    Ok(bytes)
}

/// Paths inside a file are relative to its directory; inside a pipe, to the working directory.
pub fn origin(name: &str) -> String {
    let is_file = name != "-" && Path::new(name).is_file() && !name.starts_with("/dev/");
    match std::path::absolute(name) {
        Ok(path) if is_file => path.display().to_string(),
        _ => PIPED.to_owned(),
    }
}

/// A message for each line of standard input. The channel closes at its end.
pub fn lines() -> tokio::sync::mpsc::Receiver<()> {
    let (sender, receiver) = tokio::sync::mpsc::channel(1);
    std::thread::spawn(move || {
        // One that is still waiting says as much as a second would.
        for _ in std::io::stdin().lines().map_while(Result::ok) {
            let _ = sender.try_send(());
        }
    });
    receiver
}

/// A thread that fills another program's standard input.
pub struct Producer(tokio::sync::oneshot::Receiver<Result<()>>);

impl Producer {
    /// Returns the end to read from. The thread ends when that is closed.
    pub fn start(
        write: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
    ) -> Result<(File, Self)> {
        let (reader, mut writer) = std::io::pipe()?;
        // The usual 64 KiB would have the two sides take turns. Any user may have this much.
        let _ = rustix::pipe::fcntl_setpipe_size(&writer, 1 << 20);
        let (sender, receiver) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || drop(sender.send(write(&mut writer))));
        Ok((OwnedFd::from(reader).into(), Self(receiver)))
    }

    pub async fn finish(self) -> Result<()> {
        self.0.await?
    }
}
