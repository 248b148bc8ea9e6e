#!/bin/bash
# Builds a static binary and a Debian package for this machine's architecture, and prints their
# paths. Needs a C compiler, glibc's static libraries and `cargo install --locked cargo-deb`.
set -euo pipefail
cd "$(dirname "$0")/.."

# Naming the target keeps the flag away from build scripts and macros, which cannot be static.
target=$(rustc --print host-tuple)
RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --target "$target"

release="${CARGO_TARGET_DIR:-target}/$target/release"
rm -rf "$release/generated"
"$release/kubestrap" manpages "$release/generated/man"
for shell in bash zsh fish; do
    "$release/kubestrap" completion "$shell" >"$release/generated/$shell"
done

echo "$release/kubestrap"
cargo deb --no-build --no-strip --target "$target"
