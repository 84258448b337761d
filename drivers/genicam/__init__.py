"""GenICam cameras, through a GenTL producer."""
