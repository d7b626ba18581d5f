"""From data to a posterior in one call."""
