"""Moving in from other schedulers. The readers save nothing: they give each entry a verdict and a job."""
