"""The steps of a scikit-learn Pipeline: one list of what each does, and one walk through them."""
