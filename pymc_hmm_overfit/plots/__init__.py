"""One picture a file. Every number shown comes from ``posterior``."""
