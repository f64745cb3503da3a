"""Do two inputs that differ only in what must not matter get different decisions?"""
