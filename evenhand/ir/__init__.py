"""The vocabulary that all verifiers share. It imports nothing else of Evenhand."""
