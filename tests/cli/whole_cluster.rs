//! What `apply` refuses in its file, before it connects to any host.

use crate::sandbox::Sandbox;

const CLUSTER: &str =
    "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.34.3\n";

#[test]
fn a_wrong_file_is_refused_with_its_cause() {
    let host = "{address: one, role: control-plane}";
    let init = "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\n";
    for (hosts, rest, cause) in [
        ("{address: '-oProxyCommand=id', role: worker}", "", "is not a name that ssh can be given"),
        ("{address: 'a;$(id)', role: worker}", "", "is not a name that ssh can be given"),
        ("{address: me@one, role: worker}", "", "put the user in `user`"),
        ("{address: one, role: worker, labels: {a: '$(id)'}}", "", "hosts[0].labels"),
        ("{address: one, role: master}", "", "is not one of control-plane, worker"),
        ("{address: one}", "", "role"),
        ("{address: one, role: worker, colour: red}", "", "colour"),
        (&format!("{host}, {host}"), "", "one is listed twice"),
        (
            host,
            "addons: [virtual-ip]\ncontrolPlaneEndpoint: api.example\n",
            "must be an IP address",
        ),
        (host, &format!("{init}nodeRegistration: {{name: one}}"), "give `name` in the Inventory"),
    ] {
        let file = format!(
            "apiVersion: kubestrap.io/v1\nkind: Inventory\nhosts: [{hosts}]\n---\n{CLUSTER}{rest}"
        );
        Sandbox::new().file("file", file).run("apply --config file --dry-run").exits(3).says(cause);
    }
    Sandbox::new()
        .file("file", CLUSTER)
        .run("apply --config file --dry-run")
        .exits(3)
        .says("needs an Inventory");
}
