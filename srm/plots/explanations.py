"""The maps and curves of `srm.explain`."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from srm.plots.arguments import by_name
from srm.support import checks


def relevance(image: Any, relevance: Any, curves: Mapping[str, Any]) -> Figure:
    """Draw an image, a map of it from `srm.explain`, and named distortion curves.

    Args:
        image: The sample. Its channels are averaged.
        relevance: The map.
        curves: Results of `distortion_curve`, by label.

    Returns:
        The matplotlib figure.

    Example:
        >>> curve = srm.explain.distortion_curve(lambda batch: batch, [0.9, 0.1], [1, 0])
        >>> figure = srm.plots.relevance([0.9, 0.1], [1, 0], {"by hand": curve})
    """
    curves = by_name(curves, "curves")
    figure, panels = plt.subplots(
        1, 3, figsize=(11, 3.5), width_ratios=[1, 1, 1.5], layout="constrained"
    )
    pictures = zip(
        panels, (image, relevance), ("input", "relevance"), ("gray", "magma"), strict=False
    )
    for axes, values, title, colours in pictures:
        values = checks.real_array(values, title)
        axes.imshow(
            values.reshape(-1, *np.atleast_2d(values).shape[-2:]).mean(axis=0), cmap=colours
        )
        axes.set(title=title, xticks=[], yticks=[])
    lines = [panels[2].plot(curve.shares, curve.distortion)[0] for curve in curves.values()]
    panels[2].set(xlabel="share of the inputs kept", ylabel="distortion")
    for text in panels[2].legend(lines, list(curves)).get_texts():
        text.set_parse_math(False)
    return figure
