"""Drawing a two-dimensional partition."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from srm._model.model import Model
from srm._network.network import Network
from srm.errors import InputError
from srm.regions.arguments import prepare
from srm.regions.cells.domain import Domain
from srm.regions.listing import walk_regions
from srm.support.checks import Array


def partition(
    thing: Model | Network,
    domain: Any = None,
    *,
    through: Any = None,
    axes: Any = None,
    budget: float = 200_000,
) -> Figure:
    """Draw the regions of a bounded two-dimensional domain, and the decision boundary.

    The decision is a model's largest output, a network's first spike, or a lone output's sign.
    Each decision has a colour, and each pattern a shade of it.

    Args:
        thing: A network or a model, as for `count_regions`.
        domain: (low, high), as for `count_regions`. It must leave two bounded dimensions.
        through: Three inputs that span the plane to draw, if there are more dimensions.
        axes: Matplotlib axes to draw on; by default, those of a new figure.
        budget: The most convex cells to visit. More raise a `LimitError`.

    Returns:
        The figure.

    Example:
        >>> figure = srm.plots.partition(srm.theorems.minimum(2), (-2, 2))
        >>> figure.axes[0].get_title()
        '3 causal patterns'
    """
    problem, box = prepare(thing, domain, through)
    if box.finite.tolist() != [2, 2]:
        raise InputError("a plot needs a bounded domain of two dimensions; try through=[a, b, c]")
    low, high = box.low[box.axes], box.high[box.axes]
    frame = np.tile(box.low, (4, 1))
    frame[:, box.axes] = np.where([[0, 0], [1, 0], [1, 1], [0, 1]], high, low)
    polygons, winners, colours, boundary = [], [], [], []
    shades: dict[bytes, float] = {}  # by pattern
    rng = np.random.default_rng(0)
    palette = plt.colormaps["tab10"]
    for region, _ in walk_regions(problem, box, budget):
        polygon = _clip(frame, np.column_stack([-region.normals, region.limits]))[0]
        scores = _scores(thing, np.column_stack([region.matrix, region.offset]))
        shade = shades.setdefault(region._pattern.tobytes(), rng.uniform(0.15, 0.75))
        live = np.flatnonzero(np.isfinite(scores[:, -1]))
        contenders = live[_may_win(polygon, scores[live])]
        parts = [(k, *_clip(polygon, scores[k] - scores[contenders])) for k in contenders]
        for winner, part, cuts in parts or [(None, polygon, [])]:
            polygons.append(part)
            winners.append(-1 if winner is None else winner)
            colours.append("0.9" if winner is None else palette(winner % 10, shade))
            boundary += cuts
    if problem.may_jump:
        boundary += _jumps(thing, problem, box, polygons, winners)
    polygons, boundary = ([line[:, box.axes] for line in lines] for lines in (polygons, boundary))
    axes = axes or plt.subplots(figsize=(6, 6), layout="constrained")[1]
    axes.add_collection(
        PolyCollection(polygons, fc=colours, ec="w", lw=min(8 / len(polygons) ** 0.5, 1))
    )
    axes.add_collection(LineCollection(boundary, color="k", lw=1.2))
    names = ("s", "t") if through is not None else [f"input {axis}" for axis in box.axes]
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel=names[0], ylabel=names[1])
    axes.set(title=f"{len(shades):,} {problem.kind}", box_aspect=1)
    return axes.figure


def _scores(thing: Model | Network, outputs: Array) -> Array:
    """Turn rows for the outputs into rows of which the largest is the decision."""
    if isinstance(thing, Network):
        return -outputs
    return np.vstack([np.zeros_like(outputs), outputs]) if len(outputs) == 1 else outputs


def _jumps(
    thing: Model | Network, problem: Any, box: Domain, polygons: list[Array], winners: list[int]
) -> list[Array]:
    """Return the edges just beyond which the network decides otherwise."""
    counts = [len(polygon) for polygon in polygons]
    edges = np.vstack([np.stack([polygon, np.roll(polygon, 1, axis=0)], 1) for polygon in polygons])
    means = [polygon.sum(axis=0) / max(len(polygon), 1) for polygon in polygons]
    centres = np.repeat(means, counts, axis=0)
    beyond = edges.mean(axis=1) * 1.001 - centres * 0.001
    times = problem.times(box.embed(beyond))[:, problem.outputs]
    scores = _scores(thing, (times * problem.output_gain + problem.output_origin).T)
    decided = np.where(np.isfinite(times).any(axis=1), scores.argmax(axis=0), -1)
    return list(edges[decided != np.repeat(winners, counts)])


def _may_win(polygon: Array, scores: Array) -> Array:
    """Leave out each score that the one which is best on average beats at every corner."""
    if not scores.size or not polygon.size:
        return np.zeros(len(scores), bool)
    values = polygon @ scores[:, :-1].T + scores[:, -1]
    best = values.mean(axis=0).argmax()
    return (values > values[:, [best]]).any(axis=0) | (np.arange(len(scores)) == best)


def _clip(polygon: Array, forms: Array) -> tuple[Array, list[Array]]:
    """Return the part where no form is negative, and its edges that lie on the forms."""
    cut = np.zeros(len(polygon), bool)  # for the edge from each corner to the next
    for form in forms:
        values = polygon @ form[:-1] + form[-1]
        if (values >= 0).all():
            continue
        corners = []
        for k, value in enumerate(values):
            after = (k + 1) % len(values)
            corners += [(polygon[k], cut[k])] * bool(value >= 0)
            if (value >= 0) != (values[after] >= 0):
                crossing = polygon[k] + value / (value - values[after]) * (
                    polygon[after] - polygon[k]
                )
                corners.append((crossing, value >= 0 or cut[k]))
        polygon = np.reshape([corner for corner, _ in corners], (-1, polygon.shape[1]))
        cut = np.array([flag for _, flag in corners], bool)
    return polygon, [polygon[[k, (k + 1) % len(polygon)]] for k in np.flatnonzero(cut)]
