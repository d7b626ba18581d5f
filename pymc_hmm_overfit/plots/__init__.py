"""One picture a file. Every number shown comes from ``analysis``, ``order`` or ``theory``."""
