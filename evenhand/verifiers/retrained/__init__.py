"""Would the model still be fair, had it been trained on any table that the bias allows?"""
