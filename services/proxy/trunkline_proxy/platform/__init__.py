"""Platform servers: processes, API workflows and connector activities as tools."""
