"""Tables and series as people hold them, read into one record on a regular grid."""
