"""What a sweep found: its sentences, its figures and its page."""
