"""Linear neurons in closed form, which both engines share."""
