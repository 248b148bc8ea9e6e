//! The flags that every command takes.

use clap::Arg;

use super::flag::Flag;
use super::flags::VERBOSITY;

pub const ROOTFS: Flag =
    Flag::one("rootfs", "DIR", "Use this directory as the root of the file system (chroot)");

/// The options of kubeadm's logging library. We have no log but standard error.
const KLOG: [Flag; 11] = [
    Flag::switch("add-dir-header", ""),
    Flag::switch("alsologtostderr", ""),
    Flag::one("log-backtrace-at", "PLACE", ""),
    Flag::one("log-dir", "DIR", ""),
    Flag::one("log-file", "FILE", ""),
    Flag::one("log-file-max-size", "SIZE", ""),
    Flag::switch("logtostderr", ""),
    Flag::switch("one-output", ""),
    Flag::switch("skip-headers", ""),
    Flag::switch("skip-log-headers", ""),
    Flag::one("stderrthreshold", "SEVERITY", ""),
];

pub fn arguments() -> impl Iterator<Item = Arg> {
    [ROOTFS, VERBOSITY, Flag::one("vmodule", "PATTERNS", "").without_effect()]
        .into_iter()
        .chain(KLOG.map(|flag| flag.without_effect().hidden()))
        .map(|flag| Arg::from(flag).global(true).help_heading("Global options"))
}
