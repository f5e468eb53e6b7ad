"""The `local` backend: jobs as processes of the service's own machine."""
