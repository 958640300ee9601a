#!/usr/bin/env bash
# Make the stack's passwords (.env) and Dask's certificates (secrets/tls). Run it once.
set -euo pipefail
cd "$(dirname "$0")"

if [[ -e .env || -e secrets ]]; then
    echo "There are secrets here already, and the stack's volumes depend on them." >&2
    exit 2
fi
umask 077
mkdir secrets
../make-certificates.sh secrets/tls
chmod -R a+rX secrets/tls # for the containers' user; secrets/ keeps this machine's other users out
for name in {PREFECT,MLFLOW,POSTGRES}_PASSWORD {PREFECT,MLFLOW,LEDGER}_DATABASE_PASSWORD \
    MLFLOW_SESSION_KEY S3_SECRET_KEY; do
    echo "$name=$(openssl rand -hex 20)"
done >.env
