"""Models turn weights into scores and risks. One file per model."""
