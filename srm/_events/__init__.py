"""The event engine, behind `simulate`. docs/engine.md follows one spike through it."""
