"""Judging a fitted model, and taking its results to other tools."""

from mmtopics.analysis.matching import Match, match_topics, stability
from mmtopics.analysis.quality import coherence, diversity
from mmtopics.analysis.replicates import simulate_like
from mmtopics.analysis.tables import annotation_table, proportion_table, topic_table
from mmtopics.analysis.viewer import to_pyldavis

__all__ = [
    "Match",
    "annotation_table",
    "coherence",
    "diversity",
    "match_topics",
    "proportion_table",
    "simulate_like",
    "stability",
    "to_pyldavis",
    "topic_table",
]
