"""Free energies and partition functions: enumeration and the one annealer."""
