from latentzoo.models.multivariate_measurement.model import MultivariateMeasurement

__all__ = ["MultivariateMeasurement"]
