"""Simulated sites whose truth is known, and how often each verdict fires on them. No part of the package."""
