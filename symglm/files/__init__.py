"""Reading numbers and tables, and writing files safely."""
