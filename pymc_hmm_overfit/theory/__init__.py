"""The quantities and conditions of the two papers."""
