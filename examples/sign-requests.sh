#!/bin/bash
# Signs what `kubestrap certs generate-csr --cert-dir DIR/pki --kubeconfig-dir DIR` has written, and
# leaves DIR ready to be copied over /etc/kubernetes. It needs OpenSSL 3.0 or later.
# Usage: sign-requests.sh CA_DIR DIR [OPTION...]
#   CA_DIR   has ca, front-proxy-ca and etcd/ca, each as .crt and .key
#   OPTION   for `openssl x509`, in place of `-days 365`
set -euo pipefail
shopt -s nullglob
umask 077
authorities=$1 directory=$2
shift 2
[ $# -gt 0 ] || set -- -days 365

for request in "$directory"/*.csr "$directory"/pki/{,etcd/}*.csr; do
    case ${request#"$directory"/} in
    pki/etcd/* | pki/apiserver-etcd-client.csr) ca=$authorities/etcd/ca ;;
    pki/front-proxy-client.csr) ca=$authorities/front-proxy-ca ;;
    *) ca=$authorities/ca ;;
    esac
    name=${request%.csr}
    openssl x509 -req -in "$request" -copy_extensions copy -CA "$ca.crt" -CAkey "$ca.key" -out "$name.crt" "$@"
    if [[ $name == *.conf ]]; then
        sed -i -e '/certificate-authority-data:/d' \
            -e "s|^\( *\)server:|\1certificate-authority-data: $(base64 -w0 "$ca.crt")\n&|" \
            -e "s|^\( *\)client-key-data:|\1client-certificate-data: $(base64 -w0 "$name.crt")\n&|" "$name"
        rm "$name.crt"
    fi
    rm "$request"
done
