"""Training and scoring the lobe model."""
