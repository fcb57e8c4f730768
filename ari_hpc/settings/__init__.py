"""What users write: settings and experiments."""
