"""Reading a checkpoint's weights, placing them on devices, and multiplying by them."""
