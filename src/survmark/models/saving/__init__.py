"""The JSON format of a saved model, which docs/saved-models.md describes. It knows no model."""
