#!/usr/bin/env bash
# Usage, from the checkout: sbatch tools/slurm_train.sh CONFIG [options of train.py]
# Options of sbatch, such as --nodes=1 or --gres=none, replace the lines below.
# A job that is requeued goes on from its last finished step or round.
#SBATCH --job-name=mmfauna
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=4
set -euo pipefail

srun --kill-on-bad-exit=1 python tools/train.py "$1" --launcher slurm --resume "${@:2}"
