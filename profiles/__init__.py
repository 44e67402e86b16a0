"""Built-in data, installed as gpunodes.builtin."""
