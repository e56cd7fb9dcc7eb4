"""Files and tables that already hold sequences."""
