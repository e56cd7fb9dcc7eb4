"""Export of labels, tables, figures, sequences and fitted models."""

lazy from workbench.export.bundle import new_folder
lazy from workbench.export.figures import save_figure
lazy from workbench.export.labels import session_labels, visitor_profiles
lazy from workbench.export.models import load_model, save_model
lazy from workbench.export.sequences import write_sequences
lazy from workbench.export.tables import save_table

__all__ = [
    "load_model",
    "new_folder",
    "save_figure",
    "save_model",
    "save_table",
    "session_labels",
    "visitor_profiles",
    "write_sequences",
]
