"""The experiments of the tr-mmLDA and M3LDA papers: `python -m benchmarks.papers DATA`."""
