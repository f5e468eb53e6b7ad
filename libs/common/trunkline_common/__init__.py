"""What every service needs, in layers. Each package imports only those before it:

base < protocol < model < store | bus | net < identity < service < calls | web
"""
