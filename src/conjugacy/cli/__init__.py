"""The `conjugacy` command."""
