"""The stages of PATE: a plan, teachers, their noisy answers and a student."""
