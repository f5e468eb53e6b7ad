"""One module for each page, with its addresses in `routes`. `console/app.py` lists them."""
