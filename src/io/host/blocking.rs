//! System calls that can hang: name lookups, and anything that touches a dead network mount.

use std::time::Duration;

/// `None` if `call` outlasts `limit`. Unlike tokio's pool, its thread does not hold up our exit.
pub(super) async fn within<T: Send + 'static>(
    limit: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(call()))).ok()?;
    tokio::time::timeout(limit, receiver).await.ok()?.ok()
}
