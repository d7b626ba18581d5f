"""The parts of a model, which compose: emissions, moves, the start, and the length of stays.

A part is bound to its data. Its parameters, for a batch of draws, are one array ``theta``
(draw, row, state), in which a value that the states share is repeated.
"""
