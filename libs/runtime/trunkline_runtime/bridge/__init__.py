"""Lets a client of either era use a server of either era."""

from .endpoint import Bridge

__all__ = ["Bridge"]
