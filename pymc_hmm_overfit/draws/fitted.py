"""The draws of ``fit``, and the plain data in which a result carries them and their model."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.data.saving import from_format_1, from_groups, to_groups
from pymc_hmm_overfit.draws.posterior import (
    CHOSEN_LABELS,
    Future,
    Posterior,
    drawn_in,
    flat_values,
    in_order,
)
from pymc_hmm_overfit.parts.assembly import assemble
from pymc_hmm_overfit.parts.emission import Variables
from pymc_hmm_overfit.parts.hmm import take_states
from pymc_hmm_overfit.parts.options import Options
from pymc_hmm_overfit.parts.pymc_form import channel_coords
from pymc_hmm_overfit.priors.transition import TransitionPrior

FORMAT_VERSION = 2
SETTINGS = "pymc_hmm_overfit"
"""The attribute of the posterior group that holds the options, as JSON."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitted(Posterior):
    """Draws from the model that ``stated`` describes."""

    stated: Options

    sorts_labels = True

    @property
    def advice(self) -> str:  # type: ignore[override]
        tempering = '; if chains still differ, try sampler="tempering"'
        return f"Raise `tune` and `draws`{tempering * (not self.emission.flexible)}."

    @property
    def options(self) -> Options:
        return self.stated

    @property
    def transition_prior(self) -> TransitionPrior | None:
        return self.stated.transition_prior if self.stated.allowed is None else None

    def like_options(self) -> Options:
        return self.stated

    def for_merging(self, regimes: bool) -> Self:
        if isinstance(self.stated.allowed, list):
            raise ValueError("A matrix of `allowed` moves fixes the number of states.")
        return self

    def keeps_prior(self, permutations: Ints) -> bool:
        """Tell whether these renamings leave the prior as it is."""
        prior, orders = self.hmm.moves.prior.concentration, np.unique(permutations, axis=0)
        same = take_states(np.tile(prior, (len(orders), 1, 1)), orders, 1, 2) == prior
        return bool(same.all()) and not self.emission.ordered

    def renamed(self, posterior: xr.Dataset, permutations: Ints) -> xr.Dataset:
        if not self.keeps_prior(permutations):
            raise ValueError(
                "The labels of this model are fixed, by its ordered shifts, its `allowed` moves or "
                "a `transition_prior` that treats the states differently."
            )
        renamed = self.permuted(permutations).dataset()
        for name in drawn_in(posterior) - renamed.data_vars.keys():  # the user's own
            variable = posterior[name].transpose("chain", "draw", ...)
            axes = [i - 1 for i, dim in enumerate(variable.dims) if dim in {"state", "next_state"}]
            values = take_states(flat_values(variable), permutations, *axes)
            renamed[name] = variable.copy(data=values.reshape(variable.shape))
        return posterior.drop_vars(drawn_in(posterior)).merge(renamed, join="right")

    def future(
        self, sequence: int, steps: int, given: Any, lags: Mapping[str, int], rng: Generator
    ) -> Future:
        hmm, parameters = self.hmm, self.parameters
        if lags or (given is not None and not self.data.encoder.covariates):
            raise ValueError(
                "A result of `fit` feeds back its own lags, and takes a `future` only for the "
                "covariates of its formulas."
            )

        def step(ahead: int, past: Floats) -> tuple[Floats, Floats]:
            windows = self.data
            if hmm.emission.varies or hmm.moves.varies:
                values = np.pad(past, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
                windows = self.data.continued(sequence, values, ahead, given)
            matrices = hmm.moves.ahead(parameters.moves, windows)
            return matrices, hmm.emission.emit(rng, parameters.emission, windows)

        return Future(hmm.n_past, step)

    def shown(self) -> Variables:
        hmm, (emission, moves, start, _) = self.hmm, self.parameters
        return hmm.emission.shown(emission) | hmm.moves.shown(moves) | hmm.start.shown(start)

    def dataset(self) -> xr.Dataset:
        """Return the variables of the model, labelled."""
        variables = {
            name: (("chain", "draw", *dims), values.reshape(*self.sample_shape, *values.shape[1:]))
            for name, (dims, values) in self.hmm.variables(self.parameters).items()
        }
        dataset = xr.Dataset(variables)
        labels = self.sample_coords | self.hmm.coords | channel_coords(self.hmm)
        return dataset.assign_coords(
            {dim: labels.get(str(dim), np.arange(size)) for dim, size in dataset.sizes.items()}
        )

    def to_tree(self, sample_stats: xr.Dataset) -> xr.DataTree:
        """Return a result from which ``read_fit`` recovers these draws."""
        observed, constant, data = to_groups(self.data, bool(self.emission.discrete.all()))
        settings = {"format_version": FORMAT_VERSION, **asdict(self.stated), "data": data}
        settings |= {
            "priors": self.hmm.settings,
            "transition_prior": self.stated.transition_prior._asdict(),
        }
        attrs = {
            "inference_library": "pymc_hmm_overfit",
            "sample_dims": ["chain", "draw"],
            SETTINGS: json.dumps(settings, default=lambda array: array.tolist()),
        }
        groups = {
            "posterior": self.dataset().assign_attrs(attrs),
            "sample_stats": sample_stats.assign_coords(self.sample_coords),
            "observed_data": observed,
            "constant_data": constant,
        }
        return xr.DataTree.from_dict(groups)


def read_fit(idata: xr.DataTree) -> Fitted:
    """Return the draws in a result of ``fit``, of this format or an earlier one."""
    posterior = idata["posterior"].to_dataset()
    if SETTINGS not in posterior.attrs:
        raise ValueError("These draws are not a result of `fit`, so they carry no model.")
    settings = json.loads(posterior.attrs[SETTINGS])
    if (version := settings["format_version"]) > FORMAT_VERSION:
        raise ValueError(
            f"This result has format {version}, but this version of pymc_hmm_overfit reads "
            f"formats up to {FORMAT_VERSION}. Upgrade the package."
        )
    prior = settings["transition_prior"]
    settings["transition_prior"] = TransitionPrior(
        **prior | {"concentration": np.array(prior["concentration"])}
    )
    settings["priors"] = {
        k: np.array(v) if np.ndim(v) else v for k, v in settings["priors"].items()
    }
    options = Options(**{f.name: settings[f.name] for f in fields(Options) if f.name in settings})
    if version == 1:
        data = from_format_1(idata, settings)
    else:
        data = from_groups(idata["observed_data"], idata["constant_data"], settings["data"])
    hmm = assemble(options, data)
    way_out = "Only `chain` and `draw` can be subset in a result of `fit`."
    if "state" not in posterior.dims:
        raise ValueError(way_out)
    posterior = in_order(posterior, hmm.coords | channel_coords(hmm), way_out)
    values = {name: flat_values(posterior[name]) for name in drawn_in(posterior)}
    samples = {dim: posterior[dim].values for dim in ("chain", "draw")}
    return Fitted(hmm, hmm.pack(values), samples, CHOSEN_LABELS in posterior.attrs, stated=options)
