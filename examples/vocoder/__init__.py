"""A small WaveFlow vocoder, in imperative mode."""
