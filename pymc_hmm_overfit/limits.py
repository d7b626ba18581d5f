"""The sizes past which this package refuses a job at once."""

MAX_STATES = 128
MAX_TABLE_CELLS = 200_000_000
"""Steps times states. Inference holds about five float64 tables of this size per running chain."""
MAX_COMPONENTS = 256
MAX_CHANNELS = 100
MAX_CATEGORIES = 10_000
MAX_MARGINAL_LENGTH = 100
MAX_RESULT_BYTES = 8_000_000_000
"""For results with a value for every draw and every step."""


def check_size(n_states: int, n_steps: int = 1) -> None:
    """Raise ``ValueError`` unless a model of this size is supported."""
    if not 1 <= n_states <= MAX_STATES:
        raise ValueError(f"The number of states must be from 1 to {MAX_STATES}, not {n_states}.")
    if n_states * n_steps > MAX_TABLE_CELLS:
        raise ValueError(
            f"{n_steps:,} steps times {n_states} states exceeds the limit of {MAX_TABLE_CELLS:,}."
        )


def check_result_size(n_draws: int, n_steps: int, itemsize: int) -> None:
    """Raise ``ValueError`` if an array with a value per draw and step would be too large."""
    if (size := n_draws * n_steps * itemsize) > MAX_RESULT_BYTES:
        raise ValueError(
            f"{n_draws:,} draws times {n_steps:,} steps would take {size / 1e9:.0f} GB; the limit "
            f"is {MAX_RESULT_BYTES / 1e9:.0f} GB. Thin: idata.sel(draw=slice(None, None, 10))."
        )
