"""Trained models behind the interfaces of scikit-learn and BoTorch."""
