//! Connections that are used again. A wait observes etcd many times a second, and a TLS handshake
//! for each call would take the processor from the member that it waits for.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use tonic::transport::Channel;

/// An older one may lead to a host that has rebooted since, and would make its member seem down.
const LONGEST_IDLE: Duration = Duration::from_secs(1);

/// By client URL, each with the time of its last answer.
#[derive(Default)]
pub(super) struct Connections(RefCell<HashMap<String, (Channel, Instant)>>);

impl Connections {
    pub fn get(&self, url: &str) -> Option<Channel> {
        let (channel, answered) = self.0.borrow().get(url)?.clone();
        (answered.elapsed() < LONGEST_IDLE).then_some(channel)
    }

    /// For one that has just answered.
    pub fn keep(&self, url: &str, channel: Channel) {
        self.0.borrow_mut().insert(url.to_owned(), (channel, Instant::now()));
    }
}
