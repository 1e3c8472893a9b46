"""Linear regions of single-spike networks and of converted models, counted and listed exactly.

`domain` is (low, high), each a number or one per input, and may be infinite. It defaults to a
model's input range, or to all of space. With `through`, a list of inputs a, b and perhaps c, the
points are (s, t) for a + s·(b − a) + t·(c − a), and `domain` bounds those: by default, 0 to 1.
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
