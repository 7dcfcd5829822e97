# Temporal's dynamic settings. The server needs this file, and reads it again every minute.
# longhaul runs on the defaults.
{}
