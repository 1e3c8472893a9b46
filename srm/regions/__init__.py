"""Linear regions of single-spike networks and of converted models, counted and listed exactly.

A linear region is a set of inputs on which the network is one affine map. `count_regions` explains
the arguments that these functions share.
"""

from srm.regions.counting import RegionCount, count_regions, sample_regions
from srm.regions.listing import iter_regions, lipschitz_constant, region_at
from srm.regions.pieces import Region

__all__ = [
    "Region",
    "RegionCount",
    "count_regions",
    "iter_regions",
    "lipschitz_constant",
    "region_at",
    "sample_regions",
]
