"""What is done on the device, between the logits and the few numbers that reach the host."""
