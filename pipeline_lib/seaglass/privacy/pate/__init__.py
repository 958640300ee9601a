"""PATE: the plan, teachers, their noisy answers and the student."""
