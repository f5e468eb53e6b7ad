"""The fault drill: steady load on two replicas of every service while each part is broken in turn."""
