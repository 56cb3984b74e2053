"""The submit commands, one module a topic: their declarations, and the steps that apply them."""
