"""AMD hardware, through ROCm's HSA runtime."""
