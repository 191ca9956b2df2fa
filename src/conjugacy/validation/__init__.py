"""Judge a sampler, or draws made elsewhere, against exact posteriors."""
