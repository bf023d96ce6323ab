"""The uncertainty of references, and the quality of outputs."""

from distsearch.scoring.metric import Measurement
from distsearch.scoring.scorer import Scorer
from distsearch.scoring.uncertainty import uncertainties, uncertainty

__all__ = ["Measurement", "Scorer", "uncertainties", "uncertainty"]
