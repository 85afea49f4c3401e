"""What every "auto" means: the kind of the data, and the recipe that follows."""
