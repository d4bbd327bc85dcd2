"""Suite files, their sweeps and jobs, and the workers that run them."""
