"""A mechanism becomes a PyMC submodel, and submodels become the joint model."""
