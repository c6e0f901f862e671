"""Scores with arrows for the largest loadings."""

import numpy as np
from matplotlib.axes import Axes

from bigpca.plot.figures.axes import literal
from bigpca.plot.figures.points import plane
from bigpca.plot.prepared.colors import INK, RED
from bigpca.plot.prepared.points import Points
from bigpca.plot.prepared.spectrum import largest
from bigpca.plot.prepared.text import feature_names, width


def biplot(ax: Axes, points: Points, top: int) -> None:
    """Names stand in a column at each side, joined to their arrows, so that none covers another."""
    plane(ax, points)
    loadings = points.model.taken(points.components).loadings
    features = largest(np.hypot(*loadings), top)
    corners, tips = np.transpose([ax.get_xlim(), ax.get_ylim()]), loadings[:, features].T
    tips = tips * 0.8 / ((np.abs(tips) / np.abs(corners).max(axis=0)).max() or 1)
    names = np.array(feature_names(points.model, features, 24), object)
    sides = [np.flatnonzero((tips[:, 0] >= 0) == right) for right in (False, True)]

    shown = np.vstack([corners, 1.1 * tips, [0, 0]])
    (left, bottom), (across, up) = shown.min(axis=0), np.ptp(shown, axis=0)
    letters = np.array([max(map(width, names[side]), default=0) for side in sides])
    rooms = np.minimum(0.27, letters * 0.1 / (ax.bbox.width / ax.figure.dpi))  # as shares of the axes' width
    whole = across / (1 - rooms.sum())
    ax.set(xlim=(left - whole * rooms[0], left + whole * (1 - rooms[0])), ylim=(bottom, bottom + up))
    color = RED if points.has_names_on_points else INK  # so that features are not taken for rows
    for tip in tips:
        arrow = {"arrowstyle": "-|>", "color": color, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tuple(tip), (0, 0), arrowprops=arrow)
    for right, side in enumerate(sides):
        side = side[np.argsort(tips[side, 1])]
        for index, height in zip(side, _spread((tips[side, 1] - bottom) / up), strict=True):
            ax.annotate(
                names[index],
                tuple(tips[index]),
                (0.99 if right else 0.01, height),
                textcoords="axes fraction",
                ha="right" if right else "left",
                va="center",
                fontsize="small",
                color=color,
                bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 1},
                arrowprops={"arrowstyle": "-", "color": color, "ls": ":", "lw": 0.7, "relpos": (1 - right, 0.5)},
                **literal(),
            )


def _spread(heights: np.ndarray) -> np.ndarray:
    """Rising heights in (0, 1), moved until a line of text fits between each two."""
    if not len(heights):
        return heights
    steps = min(0.06, 0.92 / len(heights)) * np.arange(len(heights))
    pushed_up, pushed_down = np.maximum.accumulate(heights - steps), np.minimum.accumulate((heights - steps)[::-1])
    return np.clip((pushed_up + pushed_down[::-1]) / 2, 0.04, 0.96 - steps[-1]) + steps
