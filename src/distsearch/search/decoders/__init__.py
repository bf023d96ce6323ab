"""The searches that prove nothing: beams, draws, MBR, and the logprobs of given outputs."""
