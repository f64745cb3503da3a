"""Are these people always favored, those never, and does more of a column never hurt?"""
