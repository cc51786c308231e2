"""Agents and judges on any model that pydantic-ai can reach."""
