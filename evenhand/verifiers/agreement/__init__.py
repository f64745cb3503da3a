"""Do two models, or a model and its formula, favor the same inputs?"""
