"""The contract that a model fulfils, and the records that pass between it and the rest."""
