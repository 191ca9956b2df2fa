"""What a fit to a user's data found: its sentences, its table and its page."""
