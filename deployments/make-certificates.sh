#!/usr/bin/env bash
# Make a new FOLDER with what Dask needs for TLS: ca.pem, and cert.pem and key.pem that it signed.
# Whoever holds key.pem can run code on the cluster.
set -euo pipefail
folder=${1:?usage: make-certificates.sh FOLDER}

umask 077
mkdir "$folder"
cd "$folder"
issue() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 825 "$@" 2>/dev/null
}
issue -subj "/CN=Seaglass authority" -keyout ca.key -out ca.pem \
    -addext keyUsage=critical,keyCertSign
issue -subj "/CN=Seaglass cluster" -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
    -addext basicConstraints=critical,CA:FALSE
rm ca.key # so that no other certificate can ever be signed
