#!/usr/bin/env bash
# Usage: sbatch --array=1-N tools/slurm_predict.sh LIST FOLDER --model MODEL [options of predict]
# LIST has N videos, one a line. Task n writes FOLDER/n-NAME.csv, and goes on if it is requeued.
#SBATCH --job-name=mmfauna-predict
#SBATCH --cpus-per-task=2
set -euo pipefail

video=$(sed -n "${SLURM_ARRAY_TASK_ID}p" "$1" | tr -d '\r')
name=$(basename "$video")
exec mmfauna predict "$video" --out "$2/$SLURM_ARRAY_TASK_ID-${name%.*}.csv" "${@:3}"
