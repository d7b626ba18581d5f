"""The sizes past which this package refuses a job at once."""

MAX_STATES = 128
MAX_TABLE_CELLS = 200_000_000
"""Steps times states. Inference holds about five float64 tables of this size per running chain."""
MAX_CHANNELS = 100
MAX_CATEGORIES = 10_000
MAX_MARGINAL_LENGTH = 1_000


def check_size(n_states: int, n_steps: int = 1) -> None:
    """Raise ``ValueError`` unless a model of this size is supported."""
    if not 1 <= n_states <= MAX_STATES:
        raise ValueError(f"The number of states must be from 1 to {MAX_STATES}, not {n_states}.")
    if n_states * n_steps > MAX_TABLE_CELLS:
        raise ValueError(
            f"{n_steps:,} steps times {n_states} states exceeds the limit of {MAX_TABLE_CELLS:,}."
        )
