"""The backward pass, and the recipes over it: solve, evaluate, certify."""
