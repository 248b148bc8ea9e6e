//! Keys generated ahead of their use, since RSA keys are most of what certificates cost.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::Result;
use tokio::sync::oneshot;

use super::key::PrivateKey;
use crate::config::KeyAlgorithm;

pub struct KeyPool {
    algorithm: Cell<KeyAlgorithm>,
    ordered: RefCell<VecDeque<oneshot::Receiver<Result<PrivateKey>>>>,
}

impl KeyPool {
    pub fn new(algorithm: KeyAlgorithm) -> Self {
        Self { algorithm: algorithm.into(), ordered: RefCell::default() }
    }

    /// For a pool that was started on a guess. Keys of another kind are dropped.
    pub fn settle_on(&self, algorithm: KeyAlgorithm) -> &Self {
        if self.algorithm.replace(algorithm) != algorithm {
            self.ordered.borrow_mut().clear();
        }
        self
    }

    /// Sees to it that `count` keys are ready or under way, and returns at once.
    pub fn prepare(&self, count: usize) {
        let mut ordered = self.ordered.borrow_mut();
        let (orders, receivers): (Vec<_>, Vec<_>) =
            (ordered.len()..count).map(|_| oneshot::channel()).unzip();
        ordered.extend(receivers);

        let workers = thread::available_parallelism().map_or(1, usize::from).min(orders.len());
        let orders = Arc::new(Mutex::new(orders.into_iter()));
        for _ in 0..workers {
            let (orders, algorithm) = (Arc::clone(&orders), self.algorithm.get());
            // Detached, because the runtime would wait at exit for a blocking task of its own.
            // If no thread can be had the orders are dropped, and `take` does the work.
            let _ = thread::Builder::new().name("keys".to_owned()).spawn(move || {
                let next = || orders.lock().ok()?.find(|order| !order.is_closed());
                while let Some(order) = next() {
                    let _ = order.send(PrivateKey::generate(algorithm));
                }
            });
        }
    }

    /// A new key: a prepared one if there is any.
    pub(super) async fn take(&self) -> Result<PrivateKey> {
        self.prepare(1);
        let order = self.ordered.borrow_mut().pop_front();
        if let Some(order) = order
            && let Ok(key) = order.await
        {
            return key;
        }
        PrivateKey::generate(self.algorithm.get())
    }
}
