"""Everything that defines a built-in model, and how a result carries it as plain data."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pymc_hmm_overfit.families import family_from_settings
from pymc_hmm_overfit.families.base import Family
from pymc_hmm_overfit.priors.transition import TransitionPrior
from pymc_hmm_overfit.series import Series, storable

FORMAT_VERSION = 1
SETTINGS = "pymc_hmm_overfit"
"""The attribute of the posterior group that holds the settings, as JSON."""

INITIAL_LAWS = ("uniform", "stationary", "estimated")


@dataclass(frozen=True)
class Problem:
    """The data, the family with its prior, and the prior of the chain."""

    series: Series
    family: Family
    transition_prior: TransitionPrior
    initial: str
    overfitted: bool
    """Whether the number of states is an upper bound, and not a known order."""

    @property
    def n_states(self) -> int:
        """The number of fitted states."""
        return len(self.transition_prior.concentration)

    @property
    def data_dims(self) -> tuple[str, ...]:
        """The dimensions of the observations."""
        return ("time", "channel")[: self.series.values.ndim]

    @property
    def coords(self) -> dict[str, Any]:
        """The coordinates that the data and the parameters share, in forms that files can hold."""
        states, labels = np.arange(self.n_states), self.series.labels
        coords = {"time": storable(self.series.time), "state": states, "next_state": states}
        if labels is not None:
            names = (
                ("channel", "other_channel") if self.family.traits.multivariate else ("category",)
            )
            coords |= dict.fromkeys(names, storable(labels))
        return coords | getattr(self.family, "coords", {})

    @property
    def observations(self) -> np.ndarray:
        """The data, as integers if they are discrete and complete."""
        values = self.series.values
        whole = self.family.traits.discrete and not np.isnan(values).any()
        return values.astype(np.int64) if whole else values

    def attach_to(self, posterior: xr.Dataset, sample_stats: xr.Dataset) -> xr.DataTree:
        """Return a result from which ``Problem.of`` recovers this problem."""
        time = self.series.time
        settings = {
            "format_version": FORMAT_VERSION,
            "emission": self.family.traits.name,
            "priors": self.family._asdict(),
            "transition_prior": self.transition_prior._asdict(),
            "initial": self.initial,
            "overfitted": self.overfitted,
            "time_zone": str(time.tz) if getattr(time, "tz", None) else None,
            "period": time.freqstr if isinstance(time, pd.PeriodIndex) else None,
        }
        text = json.dumps(settings, default=np.ndarray.tolist)
        coords = {dim: self.coords[dim] for dim in self.data_dims}
        groups = {
            "posterior": posterior.assign_attrs({SETTINGS: text}),
            "sample_stats": sample_stats,
            "observed_data": xr.Dataset({"y": (self.data_dims, self.observations)}, coords),
            "constant_data": xr.Dataset({"lengths": ("sequence", self.series.lengths)}),
        }
        return xr.DataTree.from_dict(groups)

    @classmethod
    def of(cls, idata: xr.DataTree) -> Self | None:
        """Return the problem that ``fit`` solved, or None if the draws came from elsewhere."""
        posterior = idata["posterior"]
        if SETTINGS not in posterior.attrs:
            return None
        settings = json.loads(posterior.attrs[SETTINGS])
        if settings["format_version"] > FORMAT_VERSION:
            raise ValueError(
                f"This result has format {settings['format_version']}, but this version of "
                f"pymc_hmm_overfit reads formats up to {FORMAT_VERSION}. Upgrade the package."
            )
        y = idata["observed_data"]["y"]
        time = y.indexes["time"]
        if settings["time_zone"]:
            time = time.tz_localize("UTC").tz_convert(settings["time_zone"])
        if settings["period"]:
            time = time.to_period(settings["period"])
        labels = posterior.indexes.get("channel", posterior.indexes.get("category"))
        lengths = np.array(idata["constant_data"]["lengths"], dtype=np.int64)
        if lengths.sum() != len(time) or posterior.sizes["state"] != posterior.sizes["next_state"]:
            raise ValueError("Only `chain` and `draw` can be subset in a result of `fit`.")
        prior = settings["transition_prior"]
        return cls(
            Series(np.array(y, dtype=float, order="C"), lengths, time, labels),
            family_from_settings(settings["emission"], settings["priors"]),
            TransitionPrior(np.array(prior["concentration"]), prior["barrier"], prior["lower"]),
            settings["initial"],
            settings["overfitted"],
        )
