"""What people ask of a site's visits. Notebooks and the report both call these."""
