"""Studies: variants of a pose config, run over several seeds and compared."""
