"""Whatever opens a file or a pickle that an earlier release stored, and nothing else."""
