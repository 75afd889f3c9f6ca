"""This package sees jobs through: it chooses the slots, supervises the workers, and is what they run."""
