"""Whether any point satisfies some constraints: branch and bound over boxes, and SMT."""
