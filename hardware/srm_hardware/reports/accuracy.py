"""A share of samples, with its uncertainty."""

from typing import NamedTuple

from srm.support.checks import Array


class Share(NamedTuple):
    """A share of the samples, with its 95% Wilson interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: Array) -> "Share":
        from scipy import stats  # slow to import

        interval = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
        return cls(float(hits.mean()), *map(float, interval))

    def __str__(self) -> str:
        return f"{self.value:.2%} (95% interval {self.low:.2%} to {self.high:.2%})"
