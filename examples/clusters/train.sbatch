#!/bin/bash
# sbatch examples/clusters/train.sbatch examples/train.py [ARGUMENTS]
#
# Add what your cluster wants, such as --nodes=2 --ntasks-per-node=8 --gpus-per-task=1.
#SBATCH --job-name=gossip
#SBATCH --ntasks=2
# Neither a failed node nor a failed task ends the job.
#SBATCH --no-kill
srun --kill-on-bad-exit=0 --wait=0 --label python "$@"
