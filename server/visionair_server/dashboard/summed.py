"""What the devices' summed counts say about a checkpoint. No device can be told from them."""

import numpy as np
from pydantic import BaseModel, Field

from visionair_model.aqi import SCALES, aqi
from visionair_model.model.counts import PM25_EDGES, Counts
from visionair_server.dashboard.schema import Confusion


class SummedScores(BaseModel):
    """On the devices' held-out days."""

    edges: list[float] = Field(description="Of the bins of PM2.5; the last bin is open-ended.")
    pairs: list[list[float]] = Field(
        description="Rows are the label's bin, columns the estimate's."
    )
    confusion: Confusion
    mean_rmse: float = Field(description="The error of always answering the labels' mean.")


def summed_scores(counts: Counts) -> SummedScores | None:
    if (total := counts.pairs.sum()) <= 0:
        return None
    middles = (PM25_EDGES[1:] + PM25_EDGES[:-1]) / 2
    shares = counts.pairs.sum(axis=1) / total
    # The bins' edges include the US breakpoints, so each bin lies in one category.
    scale = SCALES["us"]
    categories = [scale.categories.index(aqi(middle).category) for middle in middles]
    membership = np.eye(len(scale.categories))[categories]
    return SummedScores(
        edges=PM25_EDGES.tolist(),
        pairs=counts.pairs.astype(float).round(2).tolist(),
        confusion=Confusion(
            scale=scale.title,
            categories=list(scale.categories),
            counts=(membership.T @ counts.pairs @ membership).round(2).tolist(),
        ),
        mean_rmse=float(np.sqrt(shares @ (middles - shares @ middles) ** 2)),
    )
