"""Making models smaller: quantization of Programs and of ONNX graphs, and calibration."""
