"""The objects that users describe a model with, validated."""
