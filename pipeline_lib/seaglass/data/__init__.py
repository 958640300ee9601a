"""Reading tables, and turning them into validated sequences and panels."""
