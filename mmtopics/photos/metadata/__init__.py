"""A picture's keywords and other metadata, in the file itself and in its XMP sidecars."""
