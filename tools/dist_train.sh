#!/usr/bin/env bash
# Usage: tools/dist_train.sh CONFIG PROCESSES [options of train.py]
# On several nodes, set NNODES, NODE_RANK and MASTER_ADDR, and use a work folder that all can reach.
set -euo pipefail

exec python -m torch.distributed.run \
  --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" \
  --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
  --nproc-per-node="$2" "$(dirname "$0")/train.py" "$1" --launcher pytorch "${@:3}"
