"""Studies: several systems and seeds over shared tasks, and their comparison."""
