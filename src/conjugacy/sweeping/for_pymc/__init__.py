"""A sweep of any PyMC model. Importing these modules loads PyMC."""
