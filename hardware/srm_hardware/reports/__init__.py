"""What a program costs on a chip, and how accurate it is."""
