//! The names in the certificates of a node that moves.

use std::net::IpAddr;

use super::convergence::Node;
use super::first;
use crate::pki::Leaf;
use crate::pki::profile::AltName;

#[tokio::test]
async fn the_old_address_stays_only_while_the_host_has_it() {
    let node = Node::finished().await;
    let (old, new) = (node.local.advertise_address, IpAddr::from([192, 0, 2, 50]));
    let move_node = |has_both| {
        for file in node.pki().reissue_for_address(old, new, has_both).unwrap() {
            std::fs::write(file.path, file.content).unwrap();
        }
    };
    let naming = |address| {
        [Leaf::ApiServer, Leaf::EtcdServer, Leaf::EtcdPeer].map(|leaf| {
            let pem = std::fs::read(leaf.paths(node.directory.path()).certificate).unwrap();
            first(pem).profile.alt_names.contains(&AltName::Ip(address))
        })
    };
    move_node(true);
    assert_eq!([naming(old), naming(new)], [[true, false, true], [true; 3]]);
    move_node(false);
    assert_eq!([naming(old), naming(new)], [[false; 3], [true; 3]]);
}
