//! A registry on the operator's own machine, with the lab's images.

use serde_json::json;

use super::host::Host;

pub const LOCAL_REGISTRY: &str = "localhost:5000";
pub const LOGIN: &str = "operator:secret";
/// That login, with bcrypt.
pub const PASSWORD_FILE: &str =
    "operator:$2b$04$ZysEfFMLpmdnne3XAdi21eCYqSEoRLAcrb6Ju.cNeT7PXyOxjcnd.\n";

impl Host<'_> {
    /// Starts the unit `registry`, which wants [`LOGIN`], and pushes the images whose names match `pattern`.
    pub fn serve_images(&self, pattern: &str) {
        self.write("/srv/passwords", PASSWORD_FILE);
        let settings = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": "/var/lib/docker-registry"}},
            "http": {"addr": "127.0.0.1:5000"},
            "auth": {"htpasswd": {"realm": "lab", "path": "/srv/passwords"}},
        });
        self.write("/srv/registry.yaml", &settings.to_string());
        self.sh("systemd-run --quiet --unit registry docker-registry serve /srv/registry.yaml");
        self.await_output(&format!("curl -fsS -u {LOGIN} http://{LOCAL_REGISTRY}/v2/"), "{}");
        self.sh(&format!(
            "for image in $(ctr -n k8s.io images list -q | grep -E '{pattern}'); do
                ctr -n k8s.io images push --plain-http --user {LOGIN} {LOCAL_REGISTRY}/${{image##*/}} $image
            done"
        ));
    }

    /// What `docker login` would leave in `home`.
    pub fn log_in_to_registry(&self, home: &str) {
        let login = self.sh(&format!("printf {LOGIN} | base64"));
        self.write(
            &format!("{home}/.docker/config.json"),
            &json!({"auths": {LOCAL_REGISTRY: {"auth": login}}}).to_string(),
        );
    }
}
