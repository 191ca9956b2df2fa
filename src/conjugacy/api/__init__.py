"""The public jobs, a file for each. A job checks its arguments, computes, and delivers."""
