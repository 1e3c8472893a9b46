"""Why a network decided as it did: causal traces, and maps of the inputs that matter.

The maps take a function from a batch to scores, of which the largest is the decision. Inputs that a
map drops are replaced by uniform noise within `bounds`.
"""

from srm.explain.curves import Curve, distortion_curve
from srm.explain.maps import rate_distortion, rise
from srm.explain.tracing import causal_trace

__all__ = ["Curve", "causal_trace", "distortion_curve", "rate_distortion", "rise"]
