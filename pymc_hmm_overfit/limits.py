"""The sizes past which this package refuses a job at once."""

MAX_STATES = 128
MAX_MERGED_STATES = 32
"""The work of merging grows as the fourth power of the states."""
MAX_TABLE_CELLS = 200_000_000
"""Steps times states. Inference holds three to five float64 tables of this size per thread."""
MAX_EVIDENCE_CELLS = 50_000
MAX_COMPONENTS = 256
MAX_CORRELATED_CHANNELS = 100
MAX_CELLS = 5_000
"""States times phases of a stay, times states again for each lag of an autoregression."""
MAX_LOGIT_STATES = 16
MAX_CATEGORIES = 10_000
MAX_MARGINAL_LENGTH = 100
MAX_RESULT_BYTES = 8_000_000_000


def check_data_size(n_values: int) -> None:
    """Raise ``ValueError`` if the data have too many entries for any model."""
    if n_values > MAX_TABLE_CELLS:
        raise ValueError(f"The data hold {n_values:,} values; the limit is {MAX_TABLE_CELLS:,}.")


def check_size(n_states: int, n_steps: int = 1) -> None:
    """Raise ``ValueError`` unless a model of this size is supported."""
    if not 1 <= n_states <= MAX_STATES:
        raise ValueError(f"The number of states must be from 1 to {MAX_STATES}, not {n_states}.")
    if n_states * n_steps > MAX_TABLE_CELLS:
        raise ValueError(
            f"{n_steps:,} steps times {n_states} states exceeds the limit of {MAX_TABLE_CELLS:,}."
        )


def check_result_size(n_draws: int, per_draw: int, itemsize: int) -> None:
    """Raise ``ValueError`` if an array with this many values per draw would be too large."""
    if (size := n_draws * per_draw * itemsize) > MAX_RESULT_BYTES:
        raise ValueError(
            f"{n_draws:,} draws of {per_draw:,} values would take {size / 1e9:.0f} GB; the limit "
            f"is {MAX_RESULT_BYTES / 1e9:.0f} GB. Make fewer draws, or thin them with "
            "idata.sel(draw=slice(None, None, 10))."
        )
