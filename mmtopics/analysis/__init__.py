"""Judging a fitted model, and taking its results to other tools."""

from mmtopics.analysis.effects import Effect, effect
from mmtopics.analysis.matching import Match, match_topics, stability
from mmtopics.analysis.quality import coherence, diversity, exclusivity
from mmtopics.analysis.replicates import simulate_like
from mmtopics.analysis.tables import annotation_table, proportion_table, topic_table
from mmtopics.analysis.typical import examples
from mmtopics.analysis.viewer import to_pyldavis

__all__ = [
    "Effect",
    "Match",
    "annotation_table",
    "coherence",
    "diversity",
    "effect",
    "examples",
    "exclusivity",
    "match_topics",
    "proportion_table",
    "simulate_like",
    "stability",
    "to_pyldavis",
    "topic_table",
]
