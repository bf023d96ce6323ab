"""Text and audio to tokens and back, by each checkpoint's own conventions."""
