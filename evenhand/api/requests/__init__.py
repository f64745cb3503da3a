"""One request for each verb. Its docstring and fields are the verb's documentation and arguments.

Nothing heavy is imported here, so that `evenhand --help` is quick.
"""
