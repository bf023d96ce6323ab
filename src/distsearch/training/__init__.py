"""Training and fine-tuning sequence-to-sequence models. All but `recipe` needs the `train` extra."""
