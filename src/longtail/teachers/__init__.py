"""Teachers and their translations: longtail models, pretrained models, and imported text."""
