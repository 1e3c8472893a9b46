"""From values to spike times, and from first spikes to scores and a loss."""

import torch
from torch import Tensor, nn

from srm.errors import InputError
from srm.support import checks

_LATE = 100.0  # in units of tau: how far a silent output's score is below the last spike's


class LatencyEncoder(nn.Module):
    """Larger is earlier: `high` spikes at time 0, and `low` at `duration`.

    Args:
        low: The smallest value.
        high: The largest value.
        duration: The time between their spikes.

    Example:
        >>> import torch
        >>> srm.nn.LatencyEncoder()(torch.tensor([0.25])).tolist()
        [0.75]
    """

    def __init__(self, low: float = 0.0, high: float = 1.0, duration: float = 1.0) -> None:
        super().__init__()
        self.low, self.high = checks.number(low, "low"), checks.number(high, "high")
        if self.low >= self.high:
            raise InputError(f"low must be below high, not {low} and {high}")
        self.duration = checks.number(duration, "duration", "finite and > 0")

    @property
    def gain(self) -> float:
        """The change of a spike's time per unit of value."""
        return -self.duration / (self.high - self.low)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.high) * self.gain


class FirstSpikeScores(nn.Module):
    """Logits −t / tau, so that the first spike is the largest. A silent output's is finite.

    Args:
        tau: The difference in time that changes a score by 1.

    Example:
        >>> import torch
        >>> srm.nn.FirstSpikeScores(0.5)(torch.tensor([1.0, 2.0])).tolist()
        [-2.0, -4.0]
    """

    def __init__(self, tau: float = 0.1) -> None:
        super().__init__()
        self.tau = checks.number(tau, "tau", "finite and > 0")

    def forward(self, times: Tensor) -> Tensor:
        return _scores(times, self.tau)


def _scores(times: Tensor, tau: float) -> Tensor:
    tau = checks.number(tau, "tau", "finite and > 0")
    if not isinstance(times, Tensor) or times.dtype == torch.bool:
        raise InputError("scores need a tensor of spike times, with inf for no spike")
    if not (times > -torch.inf).all():
        raise InputError("the spike times hold NaN or -inf; use inf for no spike")
    fired = times.isfinite()
    last = times.detach().where(fired, 0).amax(-1, keepdim=True)
    return times.where(fired, last + _LATE * tau) / -tau


def first_spike_loss(times: Tensor, labels: Tensor, tau: float = 0.1) -> Tensor:
    """Return the cross-entropy of `FirstSpikeScores`, for (samples, classes) output times.

    Args:
        times: The output spike times, with inf for none.
        labels: Each sample's class, or probabilities in the shape of `times`.
        tau: The difference in time that changes a score by 1.

    Returns:
        The mean loss.

    Example:
        >>> import torch
        >>> round(srm.nn.first_spike_loss(torch.ones(1, 2), torch.tensor([0])).item(), 3)
        0.693
    """
    scores = _scores(times, tau)
    if not isinstance(labels, Tensor):
        raise InputError(f"labels must be a tensor, not {type(labels).__name__}")
    if labels.shape != times.shape:  # else they are probabilities
        checks.indices(labels, "labels", 0, times.shape[min(times.ndim - 1, 1)])
        labels = labels.long()
    return nn.functional.cross_entropy(scores, labels)
