"""Scoring the comparison of two scans."""
