"""Reading tables and writing folders. Nothing here knows of survival."""
