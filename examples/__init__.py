"""Worked examples. Run one from the root of the repository: `refluid run -m examples.ocr`."""
