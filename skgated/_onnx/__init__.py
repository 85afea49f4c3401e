"""Conversion to ONNX. These modules need the "onnx" extra, so import them on use."""
