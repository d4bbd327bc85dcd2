"""Run folders, checkpoints, and the callbacks that watch and protect a run."""
