//! One node's archives in a directory, named by the time at which they were taken.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::io::host::{FileMode, Host, paths};
use crate::node::identity::own_name;

const TIME: &str = "%Y%m%dT%H%M%SZ";

/// The node's name, and a mark that a reset changes. So a new cluster never prunes the archives of an
/// earlier one, nor of another that shares the directory. `None` before the first archive.
pub fn name(host: &Host) -> Result<Option<String>> {
    let mark = host.read_text(paths::SNAPSHOT_SERIES)?;
    mark.map(|it| Ok(format!("{}-{}", own_name(host)?, it.trim()))).transpose()
}

pub fn begin_or_continue(host: &Host) -> Result<String> {
    if !host.exists(paths::SNAPSHOT_SERIES) {
        host.write(
            paths::SNAPSHOT_SERIES,
            format!("{:08x}\n", Timestamp::now().subsec_nanosecond()),
            FileMode::Public,
        )?;
    }
    name(host)?.context("the series has no name")
}

pub fn path(directory: &Path, series: &str, taken: Timestamp, is_encrypted: bool) -> PathBuf {
    directory.join(format!(
        "kubestrap-{series}-{}.tar{}",
        taken.strftime(TIME),
        if is_encrypted { ".age" } else { "" }
    ))
}

/// Those whose name is exactly one that [`path`] gives, the oldest first.
pub fn list(host: &Host, directory: &Path, series: &str) -> Result<Vec<(Timestamp, PathBuf)>> {
    let dated = |file: PathBuf| {
        let (_, text) = file.file_name()?.to_str()?.rsplit_once('-')?;
        let taken = DateTime::strptime(TIME, text.split('.').next()?)
            .ok()?
            .to_zoned(TimeZone::UTC)
            .ok()?
            .timestamp();
        let is_ours = [false, true]
            .iter()
            .any(|is_encrypted| file == path(directory, series, taken, *is_encrypted));
        (is_ours && !host.is_link(&file) && !host.is_directory(&file)).then_some((taken, file))
    };
    Ok(host.list(directory)?.into_iter().filter_map(dated).collect())
}

/// Keeps `count` archives, `latest` among them even if a wrong clock has dated others after it.
pub fn prune(host: &Host, latest: &Path, series: &str, count: usize) -> Result<Vec<PathBuf>> {
    let all =
        list(host, latest.parent().unwrap_or(latest), series)?.into_iter().map(|(_, file)| file);
    let surplus: Vec<_> =
        all.rev().filter(|it| it != latest).skip(count.saturating_sub(1)).collect();
    surplus.iter().try_for_each(|file| host.remove(file).map(drop))?;
    Ok(surplus)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::events::Recorder;

    #[test]
    fn pruning_keeps_the_latest_and_all_that_is_not_this_nodes() {
        let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
        let of = |node, second| {
            path(scratch.path(), node, Timestamp::from_second(second).unwrap(), second == 2)
        };
        let others =
            [of("cp1-b", 1), of("cp1", 1).with_extension("tar.mine"), scratch.path().join("notes")];
        for file in (1..=4).map(|second| of("cp1", second)).chain(others) {
            host.write(file, "", FileMode::Private).unwrap();
        }
        assert_eq!(prune(&host, &of("cp1", 1), "cp1", 2).unwrap(), [of("cp1", 3), of("cp1", 2)]);
        assert_eq!(host.list(scratch.path()).unwrap().len(), 5);
    }
}
