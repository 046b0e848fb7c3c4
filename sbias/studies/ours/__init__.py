"""Our own study of few labels, and a check of the engine against published figures."""
