//! The Lease that a node holds while it restarts components.

use super::host::Host;

impl Host<'_> {
    /// Empty if nobody holds the Lease; an error if the API does not answer.
    pub fn lease_holder(&self) -> Result<String, String> {
        self.try_kubectl(
            "--request-timeout 5s -n kube-system get lease kubestrap-control-plane \
             --ignore-not-found -o 'jsonpath={.spec.holderIdentity}'",
        )
        .result()
    }

    #[track_caller]
    pub fn assert_lease_is_free(&self) {
        assert_eq!(self.lease_holder(), Ok(String::new()), "the Lease's holder");
    }

    /// Kills a transaction at its first write of a manifest, which leaves it unfinished.
    #[track_caller]
    pub fn kill_holding_the_lease(&self, command: &str) {
        let run = self.spawn_in_lockstep(&format!("{command} -o json -v 1"));
        run.run_until(|line| line.contains("wrote /etc/kubernetes/manifests/"))
            .unwrap_or_else(|said| panic!("`{command}` wrote no manifest:\n{said}"));
        run.job.signal("KILL");
        assert_eq!(run.finish().code, None);
    }
}
