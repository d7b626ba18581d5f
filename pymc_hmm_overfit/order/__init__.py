"""How many states the data hold."""
