use crate::sandbox::Sandbox;

#[test]
fn generate_prints_a_new_bare_token_each_time() {
    let [first, second] = [(); 2].map(|()| Sandbox::new().run("token generate").succeeds());
    assert_ne!(first.stdout, second.stdout);
    let shape = first.stdout.replace(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit(), "x");
    assert_eq!(shape, "xxxxxx.xxxxxxxxxxxxxxxx\n");
    assert_eq!(first.stderr, "");
}

#[test]
fn a_malformed_token_is_refused_before_the_cluster_is_needed() {
    let outcome =
        Sandbox::new().run("token create abc.aaaabbbbccccdddd --dry-run --kubeconfig absent");
    outcome.exits(3).says("id has 3 characters").never_shows("aaaabbbbccccdddd");
}

#[test]
fn a_missing_kubeconfig_is_named() {
    Sandbox::new().run("token list --kubeconfig absent").exits(1).says("absent does not exist");
}
