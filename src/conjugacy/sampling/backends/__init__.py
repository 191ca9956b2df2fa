"""The samplers of other libraries, each behind the same call as our own."""
