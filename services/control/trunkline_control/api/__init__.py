"""The management API at `/api/v1`. `app.py` lists its routers."""
