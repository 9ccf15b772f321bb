"""Running a model, on ONNX Runtime or PyTorch."""
