"""Replication studies of the two papers, and evaluations of their methods."""

from workbench.experiments.criteria import distance_rank
from workbench.experiments.false_alarms import false_alarms
from workbench.experiments.method_comparison import compare_methods
from workbench.experiments.replication import measure_findings, replicate_clusters, replicate_profiles
from workbench.experiments.sample_size import choice_of_k, compare_samples

__all__ = [
    "choice_of_k",
    "compare_methods",
    "compare_samples",
    "distance_rank",
    "false_alarms",
    "measure_findings",
    "replicate_clusters",
    "replicate_profiles",
]
