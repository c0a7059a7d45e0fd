"""Write a model for ONNX Runtime or CTranslate2, and check it against the original."""
