"""A model's errors on whole cases."""

from typedflow.aero.evaluation.evaluating import evaluate
from typedflow.aero.evaluation.report import Evaluation
from typedflow.aero.evaluation.scoring import ForceKeys

__all__ = ["Evaluation", "ForceKeys", "evaluate"]
