"""What an organization declares, as kinds of resource in one tree.

A kind is one class in `kinds/`. The manifest, the API, the store and the catalog handle every kind alike.
"""
