"""The intermediate representation: the data types that readers, solvers and verifiers share."""
