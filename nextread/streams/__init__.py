"""Everything that carries views to the models and lists away from them."""
