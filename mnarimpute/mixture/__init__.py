"""All that the model assumes. Other packages use these names, `Prior`, and nothing else."""

from mnarimpute.mixture.fitting import fit_model, refit_model
from mnarimpute.mixture.model import Model
from mnarimpute.mixture.predictive import PosteriorPredictive
from mnarimpute.mixture.storage import restored, stored

__all__ = ["Model", "PosteriorPredictive", "fit_model", "refit_model", "restored", "stored"]
