"""One hour's map, beside the width of its intervals."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from visionair_city.maps.snapshot import Snapshot
from visionair_model.arrays import Floats

_HALO = [withStroke(linewidth=2.5, foreground="white")]


def map_png(snapshot: Snapshot, title: str) -> bytes:
    grid, cells, classes = snapshot.grid, snapshot.cells, snapshot.classes
    height = np.clip(4.6 * grid.rows / grid.columns, 3, 7) + 1.7
    figure = Figure((13, height), dpi=110, layout="constrained")
    figure.suptitle(f"{title}, the hour from {snapshot.time:%Y-%m-%d %H:%M %Z}", parse_math=False)
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    left.set_title("PM2.5 (µg/m³)")
    right.set_title("Width of the 90% interval")

    # The scale ends at a category's limit, and high enough that clean air looks light.
    highest = float(np.nanmax(cells.pm25))
    tops = classes.limits[min(2, len(classes.limits) - 1) :]
    top = next((limit for limit in tops if limit >= highest), highest)
    colours = _draw_field(left, snapshot, cells.pm25, "magma_r", top)
    _draw_contours(left, snapshot, "white" if np.nanmean(cells.pm25) > 0.4 * top else "black")
    limits = [limit for limit in classes.limits if limit <= top]
    ticks = [0, *limits] + [round(top)] * bool(top > 1.1 * limits[-1])
    bar = figure.colorbar(colours, ax=left, ticks=ticks, shrink=0.85)
    bar.set_ticklabels([str(int(tick)) for tick in ticks])
    bar.set_label(f"Categories: {classes.title}")
    for name, low, high in zip(classes.names, [0, *limits], [*limits, top], strict=False):
        if high - low > 0.035 * top:
            words = name.replace("for Sensitive Groups", "if sensitive")
            bar.ax.text(2.6, (low + high) / 2, words, va="center", size=7)
    bar.ax.yaxis.labelpad = 80

    width = cells.high - cells.low
    widths = _draw_field(right, snapshot, width, "Blues", np.nanmax(width))
    figure.colorbar(widths, ax=right, label="µg/m³", shrink=0.85)
    _draw_stations(left, right, snapshot, colours)
    sites = np.array([(site.lon, site.lat) for site in snapshot.sites]).reshape(-1, 2)
    right.plot(*sites.T, "*", color="#E69F00", mec="black", ms=14, label="best new site")
    for rank, site in enumerate(sites, 1):
        right.annotate(f"{rank}", site, (7, 5), textcoords="offset points", path_effects=_HALO)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()


def _draw_field(
    axes: Axes, snapshot: Snapshot, values: Floats, colours: str, top: float
) -> ScalarMappable:
    grid = snapshot.grid
    axes.patch.set(hatch="///", edgecolor="#cccccc")
    axes.set(xlim=(grid.west, grid.east), ylim=(grid.south, grid.north))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5))
        axis.set_major_formatter("{x:g}°")
    return axes.imshow(
        values.reshape(grid.rows, grid.columns),
        colours,
        Normalize(0, top),
        aspect=grid.lon_step / grid.lat_step,
        interpolation="nearest",
        origin="lower",
        extent=(grid.west, grid.east, grid.south, grid.north),
    )


def _draw_contours(axes: Axes, snapshot: Snapshot, colour: str) -> None:
    grid, pm25 = snapshot.grid, snapshot.cells.pm25
    if min(grid.rows, grid.columns) > 1 and np.nanmax(pm25) - np.nanmin(pm25) > 1:
        lines = axes.contour(
            pm25.reshape(grid.rows, grid.columns),
            levels=5,
            colors=colour,
            linewidths=0.5,
            origin="lower",
            extent=(grid.west, grid.east, grid.south, grid.north),
        )
        for label in axes.clabel(lines, fmt="%g", fontsize=8, colors="black"):
            label.set_path_effects([*_HALO])


def _draw_stations(left: Axes, right: Axes, snapshot: Snapshot, colours: ScalarMappable) -> None:
    rows = [(r.lon, r.lat, r.pm25, r.doubted, r.possible_hot_spot) for r in snapshot.readings]
    lon, lat, pm25, doubted, hot = np.array(rows, float).T
    lon = snapshot.grid.west + (lon - snapshot.grid.west + 90) % 360 - 90  # across the date line
    good = np.isfinite(pm25) & (doubted == 0)
    faces = colours.to_rgba(pm25[good])
    left.scatter(lon[good], lat[good], 45, faces, edgecolors="black", path_effects=_HALO)
    right.plot(lon[good], lat[good], "o", color="white", mec="black", ms=5, label="station")
    for which, marker, label in (
        (np.isnan(pm25), "x", "no reading this hour"),
        (np.isfinite(pm25) & (doubted > hot), "^", "doubted reading"),
        (np.isfinite(pm25) & (hot == 1), "*", "hot spot or fault"),
    ):
        for axes, name in ((left, None), (right, label)) if which.any() else ():
            axes.plot(lon[which], lat[which], f"k{marker}", label=name, path_effects=_HALO)
