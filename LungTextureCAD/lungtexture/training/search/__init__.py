"""Training and scoring the nodule search."""
