"""Networks rebuilt, without quantising, in Brian2 and NEST."""
