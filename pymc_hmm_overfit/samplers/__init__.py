"""The samplers behind ``fit``. All of them target the model of ``build_model``."""
