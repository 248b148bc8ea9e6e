use serde_json::{Value, json};

use super::contents::{BLOBS, Blob};
use super::*;
use crate::io::host::Host;
use crate::report::error::Report;
use crate::report::events::Recorder;

/// One image for two architectures, and a kubelet.
fn example() -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes);
    let mut add = |content: Value| writer.add_bytes(content.to_string().as_bytes()).unwrap();
    let architectures = ["amd64", "arm64"].map(String::from);
    let manifests = architectures.clone().map(|it| {
        let manifest = json!({"config": add(json!({"architecture": it})), "layers": [add(json!("shared")), add(json!(it))]});
        let Blob { digest, size } = add(manifest);
        json!({"digest": digest, "size": size, "platform": {"os": "linux", "architecture": it}})
    });
    let image = BundledImage {
        name: "example.com/pause:1".parse().unwrap(),
        manifest: add(json!({"manifests": manifests})),
        media_type: "application/vnd.oci.image.index.v1+json".to_owned(),
        architectures: architectures.to_vec(),
        used_by: ImageUse::EveryNode,
    };
    let kubelet = BundledKubelet {
        version: "1.34.3".parse().unwrap(),
        architecture: "amd64".to_owned(),
        blob: add(json!("kubelet")),
    };
    let contents = Contents {
        architectures: architectures.into(),
        images: vec![image],
        kubelets: vec![kubelet],
        charts: Vec::new(),
    };
    writer.finish(&contents).unwrap();
    bytes
}

fn open(bytes: &[u8]) -> Result<Bundle, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Bundle::open(&Host::new(&Recorder::start().0), file.path())
        .map_err(|error| Report::from(&error).message)
}

/// Packs it anew, as `tar` would after `edit` has seen each entry. `None` leaves one out.
fn repacked(mut edit: impl FnMut(String, Vec<u8>) -> Option<(String, Vec<u8>)>) -> Vec<u8> {
    let (original, mut builder) = (example(), tar::Builder::new(Vec::new()));
    for entry in tar::Archive::new(&original[..]).entries().unwrap() {
        let (mut entry, mut content) = (entry.unwrap(), Vec::new());
        std::io::copy(&mut entry, &mut content).unwrap();
        let Some((name, content)) = edit(entry.path().unwrap().display().to_string(), content)
        else {
            continue;
        };
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, &content[..]).unwrap();
    }
    builder.into_inner().unwrap()
}

#[test]
fn a_hosts_part_is_a_whole_bundle_without_the_other_architecture() {
    let (bundle, mut bytes) = (open(&example()).unwrap(), Vec::new());
    let part = bundle.contents.images_for("arm64", |_| true);
    bundle.write_part(&part, &mut bytes).unwrap();
    assert_eq!(open(&bytes).unwrap().contents, part);
    let has = |content: &str| {
        String::from_utf8_lossy(&bytes)
            .contains(&format!("{BLOBS}{}", Digest::of(content.as_bytes()).hex()))
    };
    assert_eq!(
        [r#""arm64""#, r#""shared""#, r#""amd64""#, r#""kubelet""#].map(has),
        [true, true, false, false]
    );
}

#[test]
fn any_changed_byte_and_any_cut_is_refused() {
    let (whole, mut random) = (example(), fastrand::Rng::with_seed(1));
    for _ in 0..2000 {
        let (mut bytes, place) = (whole.clone(), random.usize(..whole.len()));
        bytes[place] ^= random.u8(1..);
        // A header's checksum may be spelt in several ways.
        let is_in_checksum = (148..156).contains(&(place % 512));
        assert!(open(&bytes).is_err() || is_in_checksum, "byte {place}");
        assert!(open(&whole[..place]).is_err(), "cut at {place}");
    }
}

#[test]
fn what_is_wrong_is_named() {
    let refusal = |bytes: Vec<u8>| open(&bytes).err().unwrap();
    assert!(open(&repacked(|name, content| Some((format!("./{name}"), content)))).is_ok());
    let lacking =
        refusal(repacked(|name, content| (content != br#""arm64""#).then_some((name, content))));
    assert!(
        lacking.contains("image example.com/pause:1: the blob sha256:")
            && lacking.ends_with("is missing"),
        "{lacking}"
    );
    let changed = refusal(repacked(|name, it| {
        Some((name, if it == br#""kubelet""# { br#""kubelat""#.into() } else { it }))
    }));
    assert!(changed.contains("kubelet v1.34.3 for amd64: the blob"), "{changed}");
    for name in ["../../etc/passwd", "/etc/passwd", "blobs/sha256/../../x"] {
        assert!(
            refusal(repacked(|_, content| Some((name.to_owned(), content))))
                .contains("which no bundle has")
        );
    }
    let newer = br#"{"formatVersion":2}"#;
    let newer = repacked(|name, content| match &*name {
        contents::CONTENTS => Some((name, newer.into())),
        contents::CHECKSUM => Some((name, Digest::of(newer).hex().into())),
        _ => Some((name, content)),
    });
    assert!(refusal(newer).contains("format version 2"));
}
