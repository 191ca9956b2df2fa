"""Pages and figures from results."""
