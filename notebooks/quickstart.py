"""How many levels of activity are there in a century of major earthquakes?"""

from pathlib import Path

import pymc_hmm_overfit as ph

counts = ph.datasets.load_earthquakes()

# Fit once, with more states than there can be.
idata = ph.fit(counts, emission="poisson", max_states=6, random_seed=1)

# Keep the most probable number of states. The summary also shows the order posterior.
best = ph.reduce(idata, random_seed=1)
print(ph.summary(best))

output = Path("output")
output.mkdir(exist_ok=True)
ph.plot_states(best).savefig(output / "earthquakes.png")
best.to_netcdf(output / "earthquakes.nc")
print(f"\nSaved a picture and the draws in {output}/")
