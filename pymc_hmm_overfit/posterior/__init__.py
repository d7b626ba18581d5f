"""From a ``DataTree`` of draws to labelled answers."""
