"""Text recognition with CTC, and with attention and beam search."""
