# shellcheck shell=bash
# Sourced by the scripts that use the lab: installs what building and starting it need.

# sudo drops the environment, so the lab's settings, proxies and the way to micromamba are passed on.
as_root() {
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    else
        local settings
        settings=$(compgen -e | grep -E '^(LAB_.*|RUST_BACKTRACE|(https?|no)_proxy|(HTTPS?|NO)_PROXY)$' | paste -sd,) || true
        sudo ${settings:+"--preserve-env=$settings"} env "PATH=$PATH" "$@"
    fi
}

install_packages() {
    local package missing=()
    for package in "$@"; do
        # shellcheck disable=SC2016
        if [[ $(dpkg-query -W -f='${Status}' "$package" 2>/dev/null) != *"ok installed" ]]; then
            missing+=("$package")
        fi
    done
    if [ ${#missing[@]} -gt 0 ]; then
        # An unrelated broken source fails the update; the install says whether that matters.
        as_root apt-get update -q || true
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qy -o DPkg::Lock::Timeout=300 "${missing[@]}"
    fi
}

# Usage: built_executable TARGET CARGO_ARGUMENT...   Builds, and prints the target's path.
built_executable() {
    cargo "${@:2}" --locked --message-format=json-render-diagnostics |
        jq --slurp --exit-status --raw-output --arg name "$1" \
            'map(select(.target.name == $name) | .executable // empty) | last'
}

install_packages gcc libc6-dev python3 jq
