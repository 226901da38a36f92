"""Opening picture, raw and video files, for the readers of both their pixels and their metadata."""
