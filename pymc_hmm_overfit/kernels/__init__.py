"""Compiled algorithms on plain arrays.

Every algorithm sees a hidden Markov model as the same four arrays:

- ``log_emission`` (time, state): log density of each observation under each state;
- ``transition`` (1 or time, state, next_state): entry ``t`` drives the step into ``t``;
- ``initial`` (state,): law of each sequence's first state;
- ``bounds`` (sequence + 1,): sequence ``s`` is the steps ``bounds[s]:bounds[s + 1]``.

Arrays are C-contiguous float64, and ``bounds`` is int64. Kernels check no shapes: callers do.
Callers also supply the scratch ``work`` (2, time, state), since NumPy gets large arrays from the
system several times faster than compiled code does.
"""
