"""The process and its machine: devices, cores, seeds and progress."""
