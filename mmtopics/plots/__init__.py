"""Plots. Each returns a Matplotlib figure, and none needs a display."""

from mmtopics.photos.plots import gallery, masks, region_labels, topic_patches, topic_pictures
from mmtopics.plots.charts import convergence, label_topics, precision_recall, regression_matrix
from mmtopics.plots.document_map import topic_map
from mmtopics.plots.effects import effect
from mmtopics.plots.judging import posterior_predictive

__all__ = [
    "convergence",
    "effect",
    "gallery",
    "label_topics",
    "masks",
    "posterior_predictive",
    "precision_recall",
    "region_labels",
    "regression_matrix",
    "topic_map",
    "topic_patches",
    "topic_pictures",
]
